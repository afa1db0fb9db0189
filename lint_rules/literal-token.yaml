rules:
  - id: literal-token
    languages: [regex]
    severity: ERROR
    message: >-
      a token or password is written out here; read it from the environment or a variable, and replace it if
      it has been shared
    metadata:
      kind: secret
      precedence: 90
    pattern-regex: |
      (?x)
      # Git's signing key and .NET's token are ids of public keys.
      \b (?:signing[kK]ey|[pP]ublicKeyToken) \ *+[=\ ]\ *+ ["']?+ (?:0x)?+ [\da-fA-F]{16,40}+ \b (*SKIP)(*FAIL)

      # Tokens that say who issued them.
      | (?: (?<![\w]) | (?<=\\n|/bot) ) (?=\w)
      (?= gh[pousr]_[A-Za-z\d]{30} | github_pat_\w{30} | gl(?:pat|rt|dt)-[\w-]{20} | (?:xox[abeprs]|xapp)-\d[\w-]{18}
        | sk-(?:ant|proj|or|svcacct)-[\w-]{24} | sk-[A-Za-z\d]{32} | [sr]k_live_\w{16} | whsec_\w{24}
        | (?:AKIA|ASIA)[A-Z\d]{16}\b | AIza[\w-]{35} | (?:hf_|npm_|gsk_|xai-|pplx-|dop_v1_|shpat_)[A-Za-z\d]{30}
        | pypi-AgE[\w-]{30} | tskey-[\w-]{24} | hvs\.[\w-]{24} | SG\.[\w-]{20,30}+\.[\w-]{30} | \d{8,10}+:AA[\w-]{30}
        | eyJ[\w-]{10,400}+\.eyJ[\w-]{10,4000}+\.[\w-]{16}
        | (?<=hooks\.slack\.com/services/)T\w++/B\w++/\w{20} | (?<=/api/webhooks/)\d{16,20}+/[\w-]{40} )
      (?!(?&placeholder)) (?:\d++[:/]|T\w++/\w++/)?+ [\w.-]++

      # Random text where a token belongs.
      | (?: (?i: token|secret|(?:api|access|secret|auth|license|master|encryption|signing)[_-]?key ) (?&becomes)
          | \b(?:Bearer|Basic|Authorization:\ [Tt]oken)\ ++
        ) \K
        (?!(?&placeholder)|[/.]|[a-z_]++[./]|(?<=Token:\ ['\x22]|TOKEN\ =\ ['\x22])0x[\da-fA-F]{40}\b)
        (?= [\w+/=.-]{16} )
        (?= [\w+/.-]{0,60}? (?: (?=[A-Za-z\d]{12})[A-Za-z]*+\d++[A-Za-z]++\d | [A-Za-z]{4}\d{8} | [\da-f]{8}-[\da-f]{4}-[\da-f]{4}- )
          # With few digits, capitals stand where no word would have them.
          | (?=[A-Za-z\d]{20}) (?=[A-Za-z]*+\d) (?:[A-Za-z\d]{0,60}?(?:[a-z][A-Z]{2}|[A-Z][a-z][A-Z])){2} )
        [\w+/=.~-]{1,4096}+ (?![(\[$]|\{)

      # Letters and digits where a password belongs.
      | (?: (?: (?i:password|passwd|passphrase) | _PASS | SSHPASS ) (?&becomes)
          | \bsshpass\ -p\ ?["']?+
          | ://[\w.%-]{0,64}+: (?=[^\s@/]{8,128}+@)
        ) \K
        (?!(?&placeholder)|[/.~%!*@-]|\w++[:/]|(?:[a-z]++\d*+[._])++[a-z\d]++(?![\w!\#@-])|(?i:pass|sha|base|utf|argon|md5)
           |(?:process|import\.meta)\.env\.)
        (?=[^\s"'@\d]{0,64}+\d) (?=[\d_-]{0,64}+[A-Za-z])
        [\w!\#%*+=.^~-] (?:[\w!\#%*+=.^~/-]|@(?=[^\s./:]*+(?:["'\s@]))){7,128}+ (?![(\[${])

      (?(DEFINE)
        (?<becomes> (?: \\?["']?\]?[ \t]*+(?::\ str\ )?(?::-|:?=>?|:)[ \t]*+ | ["'],\ *+(?=["']) | \ *+\|\ *+(?:default|d)\(
                      | \ (?:\|\||\?\?)\ (?=["']) | </key>\s*+<string> | (?<=-token|-password|-key|-secret)(?<!-ask-password|-no-password)\ ) (?:\\?["'])?+ )
        (?<placeholder> [\w+/.:-]{0,80}?
          (?: (?i:xxxxx|example|your|placeholder|change[_-]?(?:me|this|it)|replace|redacted|dummy|sample|[_-]here\b)
            | \.\.\. | [_-]0{16,200}+\b | -[\da-f]{12}:\w++:\w ) )
      )
