rules:
  - id: home-path
    languages: [regex]
    severity: ERROR
    message: >-
      `$LITERAL` is in one user's home; in a template, write `{{ agent.home }}` for the home
    metadata:
      kind: path
      precedence: 20
    pattern-regex: |
      (?x)
      # Passed over: web addresses, web routes, and the container's side of a volume.
      (?: \b(?:https?|wss?)://[^\s"'`<>|;,()\\&]++
        | \b(?:app|api|bp|router|server)\.(?:get|post|put|patch|delete|route|use|all)\(\s*+["'`]/[\w/.-]*+
        | (?:\b(?:href|action)=|\b(?:fetch|redirect|navigate)\()["'`]/[\w/.-]*+
        | \b(?:GET|POST|PUT|PATCH|DELETE)\ /[\w/.-]*+
        | (?<=[\w}/.]):/(?:home|root)/[\w/.-]*+(?=:r[ow]\b)
      ) (*SKIP)(*FAIL)
      | (?:^[ \t]*+-|\s-v|\s--volume) [ =]++ ["']?+
        (?:[.~]|\$[{(]?(?i:pwd|home)\b[})]?|(?:\$\{?\w++\}?|\{\{[\w. ]++\}\})/) [\w/.-]*+
        :/(?:home|root)/[\w/.-]*+ (*SKIP)(*FAIL)

      # The path starts here: it continues no other path and no variable.
      | (?: (?<![\w.~*/\\})\]%]) (?<![^%\#]\}["']) (?<!\)")
          | (?<=[\s"']-[A-Za-z]|\\[nt]|[%\#]\})
          | \b(?:file|unix|sqlite3?):/{2,3}(?=/)
          | \$\w++["']/[\w/.-]*+ (*SKIP)(*FAIL)
        ) \K
        (?<LITERAL>
          (?: (?:/var|/usr|/export)? \\?/home \\?/ (?!linuxbrew\b|[\w-]++\.(?:html?|php|css|js)\b) (?&name)
            | \\?/Users \\?/ (?!(?:Shared|Public|Default)(?![\w.-])) (?&name)
            | (?:/var)? \\?/root (?=\\?/[\w.$]|/\{\{)
            | (?!/etc/) (?:/[\w.-]++){1,20}? /\.ssh (?![\w.-])
            | (?<![^\s"'=:]) ~[a-z][a-z0-9_.-]*+ (?=/[\w.$])
          )
          (?:\\?/[\w.@+\x{c0}-\x{10ffff}-]{1,255}+){0,40}+
        )

      # A user's name, unless a variable completes it.
      (?(DEFINE) (?<name> [\w\x{c0}-\x{10ffff}][\w.@\x{c0}-\x{10ffff}-]{0,255}+ (?!\$[\w{(]|\{[{\w}]|%[\w(]|\*) ))
