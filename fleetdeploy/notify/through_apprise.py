"""A program that sends one message through Apprise. The URL is a secret, so it comes on standard input."""

import json
import logging
import re
import sys

import apprise


class _Complaints(logging.Handler):
    """Apprise's warnings may quote the URL, so only an HTTP status is taken from them."""

    status = ""

    def emit(self, record: logging.LogRecord) -> None:
        if found := re.search(r"error=(\d{3})\b", record.getMessage()):
            self.status = f" (HTTP {found[1]})"


def main() -> str | None:
    url, occasion, title, body, form = json.load(sys.stdin)
    logger, complaints = logging.getLogger("apprise"), _Complaints(logging.WARNING)
    logger.addHandler(complaints)
    logger.propagate = False
    sender = apprise.Apprise()
    if not sender.add(url):
        return "Apprise doesn't understand the URL"
    # By default a report that is too long for the service is sent whole, and refused for ever.
    for service in sender:
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM and form != "json":
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
    kind = apprise.NotifyType.SUCCESS if occasion == "recovery" else apprise.NotifyType.FAILURE
    # Naming the format makes Apprise escape it for a service that takes HTML.
    body_format = apprise.NotifyFormat.MARKDOWN if form == "markdown" else apprise.NotifyFormat.TEXT
    was_sent = sender.notify(body=body, title=title, notify_type=kind, body_format=body_format)
    return None if was_sent else f"the service refused it, or can't be reached{complaints.status}"


if __name__ == "__main__":
    sys.exit(main())
