rules:
  - id: ssh-identity-path
    languages: [regex]
    severity: ERROR
    message: >-
      `$LITERAL` is one agent's SSH key; in a template, write `{{ ssh_key }}`
    metadata:
      kind: path
      precedence: 40
    pattern-regex: |
      (?x)
      \b(?:https?|wss?)://[^\s"'`<>|;,()\\&]++ (*SKIP)(*FAIL)

      # The path starts here: it continues no other path and no variable.
      | (?: (?<![\w.~*/\\})\]%]) (?<![^%\#]\}["']) (?<!\)")
          | (?<=[\s"']-[A-Za-z]|\\[nt]|[%\#]\})
          | \bfile://
          | \$\w++["']/[\w/.-]*+ (*SKIP)(*FAIL)
        ) \K
        (?<LITERAL>
          (?: [A-Za-z]: | (?=\\?/) (?!/(?:etc|run|var/run|)/) )
          (?: (?:(?&slash)(?&name)){1,20}? (?&slash) \.ssh (?&slash)
              (?!known_hosts|authorized_keys|config\b|environment\b|rc\b|[\w.-]*?(?:sock|control))
              (?&name) (?:/(?&name)){0,5}+
            | (?:(?&slash)(?!\.ssh)(?&name)){1,20}? (?&slash) id_(?:rsa|dsa|ecdsa|ed25519)[\w.-]{0,255}+
          )
          (?![\\/]?(?:\$[\w{(]|\{[{\w}]|%[\w(]))
        )

      (?(DEFINE)
        (?<slash> [\\/]{1,2}+ )
        (?<name> [\w.@+\x{c0}-\x{10ffff}-]{1,255}+ )
      )
