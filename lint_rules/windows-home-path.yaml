rules:
  - id: windows-home-path
    languages: [regex]
    severity: ERROR
    message: >-
      `$LITERAL` is in one user's Windows or WSL home; in a template, write `{{ agent.home }}`
      or a variable of the agent's for the home
    metadata:
      kind: path
      precedence: 30
    pattern-regex: |
      (?xi)
      \b(?:https?|wss?)://[^\s"'`<>|;,()\\&]++ (*SKIP)(*FAIL)
      | (?<LITERAL>
          (?: (?: (?<![a-z0-9])[a-z]: | %(?:System|Home)Drive% | \$env:(?:System|Home)Drive
                | (?:/mnt|/cygdrive|(?<![\w.~/})\]%]))/[a-z]
              )
              (?&slash) (?:Users|Documents\ and\ Settings) (?&slash)
              (?!(?:Public|Default|All\ Users)(?![\w.-])) (?&name)
            | (?<![a-z0-9])[a-z]: (?:(?&slash)|(?&slash)?["'],\ *+["']) Users (?&slash)? ["']\)?[\ ,/+]++["']
              (?!(?:Public|Default|All\ Users)(?![\w.-])) (?&name)
            | (?&slash) wsl(?:\$|\.localhost) (?&slash) [\w.-]++ (?&slash) (?:home (?&slash) (?&name) | root\b)
          )
          # Folding the case of all Unicode would cost 25 ms a file.
          (?-i) (?:(?&slash)[\w.@+\x{c0}-\x{10ffff}-]{1,255}+){0,40}+
        )

      # Backslashes come doubled in JSON and most languages. A user's name counts unless a variable completes it.
      (?(DEFINE)
        (?<slash> [\\/]{1,4}+ )
        (?<name> (?-i) [\w\x{c0}-\x{10ffff}][\w.~\x{c0}-\x{10ffff}-]{0,255}+ (?!\$[\w{(]|\{[{\w}]|%\w|\*) )
      )
