rules:
  - id: pinned-toolchain
    languages: [regex]
    severity: WARNING
    message: >-
      `$LITERAL` exists only where a user installed that very version; use the manager's shim or a variable
      from the inventory
    metadata:
      kind: path
      precedence: 15
    pattern-regex: |
      (?x)
      \A (?:[ \t]*+(?:(?:\#|ARG\ |\{[\#%])[^\n]*+)?\n)*+ FROM\  (*COMMIT)(*FAIL)
      | (?<=/) (?<LITERAL>
          (?: \.nvm/versions/node | \.(?:pyenv|rbenv|nodenv|goenv)/versions | \.rustup/toolchains | \.rvm/(?:rubies|gems)
            | (?:\.asdf/installs|\.local/share/mise/installs|\.sdkman/candidates|\.volta/tools/image)/[\w-]++
            | (?:\.local/share/|\.)fnm/node-versions )
          / (?:v|ruby-)?\d++\.\d[\w.-]{0,60}+
        ) (?![$%{*])
