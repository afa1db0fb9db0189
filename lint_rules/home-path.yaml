rules:
  - id: home-path
    languages: [regex]
    severity: ERROR
    message: >-
      `$LITERAL` is in one user's home; in a template, write `{{ agent.home }}` for the home
    metadata:
      kind: path
      precedence: 20
    patterns:
      - pattern-regex: |
          (?x)
          # A Dockerfile's paths are all inside the image.
          \A (?:[ \t]*+(?:(?:\#|ARG\ |\{[\#%])[^\n]*+)?\n)*+ FROM\  (*COMMIT)(*FAIL)

          # Passed over: web addresses, web routes, a bundler's aliases, and volumes that end in a mode.
          | (?: \b(?:https?|wss?)://[^\s"'`<>|;,()\\&]++
            | \b(?:app|api|bp|router|server)\.(?:get|post|put|patch|delete|route|use|all)\(\s*+["'`]/[\w/.-]*+
            | (?:\b(?:href|action)=|\b(?:fetch|redirect|navigate)\()["'`]/[\w/.-]*+
            | (?:\b(?:import|require)\(|\bfrom\ |(?:\bimport|@use)\ )["']~[\w/.-]*+
            | \b(?:GET|POST|PUT|PATCH|DELETE)\ /[\w/.-]*+
            | (?<=[\w}/.]):/(?:home|root)/[\w/.-]*+(?=:r[ow]\b)
          ) (*SKIP)(*FAIL)

          # The path starts here: it continues no other path and no variable.
          | (?: (?<![\w.~*/\\})\]%]) (?<![^%\#]\}["']) (?<!\)")
              | (?<=[\s"']-[A-Za-z]|\\[nt]|[%\#]\})
              | \b(?:file|unix|sqlite3?):/{2,3}(?=/)
              | \$\w++["']/[\w/.-]*+ (*SKIP)(*FAIL)
            ) \K
            (?<LITERAL>
              (?: (?: (?:/var|/usr|/export|/data|/nfs)? \\?/home | /(?:var/services|volume\d|share)/homes ) \\?/
                  (?!linuxbrew\b|[\w-]++\.(?:html?|php|css|js)\b) (?&name)
                | \\?/Users \\?/ (?!(?:Shared|Public|Default)(?![\w.-])) (?&name)
                | (?:/var)? \\?/root (?=\\?/[\w.$]|/\{\{)
                | (?<=HOME=|HOME=["']|HOME:\ |HOME:-|HOME":\ "|Directory=|directory=|\bcd\ ) /root (?=/?(?:[\s"';}]|$))
                # Joined from pieces.
                | (?<=join\(["']|Join\(["']|Path\(["']|resolve\(["']) /(?:home|Users)/? ["']\)?\ *+[,/]\ *+["'] (?&piece)
                | /(?:home|Users)/ ["']\ *+[+~]\ *+["'] (?&piece)
                | (?<=\(["']) /["']\)?\ *+[,/]\ *+["'](?:home|Users)["']\ *+[,/]\ *+["'] (?&piece)
                | (?!/etc/) (?:/[\w.-]++){1,20}? /\.ssh (?![\w.-])
                | (?<![^\s"'=:]) ~[a-z][a-z0-9_.-]++ (?=/[\w.$])
              )
              (?:\\?/[\w.@+\x{c0}-\x{10ffff}-]{1,255}+){0,40}+
            )

          # A user's name, unless a variable completes it.
          (?(DEFINE) (?<piece> (?!(?:linuxbrew|Shared)\b) \w[\w.-]{0,63}+ (?=/|["'](?!\ *+[+~%]\ *+\w)) ))
          (?(DEFINE) (?<name> [\w\x{c0}-\x{10ffff}][\w.@\x{c0}-\x{10ffff}-]{0,255}+ (?!\$[\w{(]|\{[{\w}]|%[\w(]|\*) ))

      # Paths inside a container. The rules for Unix paths share these patterns.
      - pattern-not-regex: |
          (?x)
          \b(?:rsync|scp|cp|mv|ssh)(?:\ ++-[\w-]++)++ (*SKIP)(*FAIL)
          | (?: (?:(?<=\s)-v[\ =]|--volume[\ =]|\bVolume=|["']-v["'],) \ *+ (?&source) :
              | ^[ \t]*+-\ ++ (?=["']?+[.~$/{]) (?&source) :
              | \b(?:docker|podman)\ cp\ (?:[^/\s]\S*+\ )?[^\s:]++:
              | ,(?:target|dst|destination)= | \bmountPath:\ ++["']?+
              | (?:(?<=\s)-w|--workdir|(?:-e|--env)\ ["']?\w++)[\ =]["']?+
                (?=/(?:root|home/(?:app|user|agent|worker|runner|coder))\b)
            ) \K /[\w/.-]++
          | \b(?:docker|podman|kubectl)\ (?:compose\ )?exec\b (?:\ ++--env-file[\ =]\S++)? \K [^\n;&|<>]++
          | /home/(?:node|jovyan|nonroot|vscode|appuser)(?![\w.-]) [\w/.-]*+
          (?(DEFINE) (?<source> (?:\{\{[^}\n]{0,200}+\}\}|\$\{[^}\n]{0,200}+\}|\$\([^)\n]{0,80}+\)|[^\s:@=])++ ))
      # In a compose file. Each match carries on from the last.
      - pattern-not-regex: |
          (?x)
          (?: \G(?!\A) | ^services:(*COMMIT)(?=(?s:.{0,2000}?)\n\ ++(?:image|build):) ) (*COMMIT) (?s:.*?)
          (?: \n\ ++(?:-\ )?(?:working_dir|target|command|entrypoint|test|HOME)[:=] \K [^\n]++
            | \n\ ++-\ ++["']?+[\w.-]++: \K /[\w/.-]++
            | \n\ ++(?:-\ ++["']?+\w++=|[A-Z][A-Z\d_]*+:\ ++)["']?+
              \K /(?:root|config|home/(?:app|user|agent|worker|runner|coder))\b [^\n]*+ )
      # The options of `docker run` that name no path of the host's.
      - pattern-not-regex: |
          (?x)
          (?: \G(?!\A) | \b(?:docker|podman)\ (?:container\ |compose\ )?(?:run|create)\b ) (?:\\\n|[^\n;&|])*? \s
          (?: (?:-w|--workdir|--tmpfs|--entrypoint)[\ =]["']?+ | (?:-v|--volume)[\ =]["']?+(?![^\s:]*+:) )
          \K /[\w/.-]++
