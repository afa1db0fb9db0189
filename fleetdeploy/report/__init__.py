"""Results in every output format. `registry` is the way in.

A `Report` is written by `text_report`, `json_report` and `events`, or from its `facts` by `markdown_report`,
`junit` and `html`. Other results are in `commands`. The rest is the wording and layout that they share.
"""
