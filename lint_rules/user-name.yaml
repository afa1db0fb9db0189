rules:
  - id: user-name
    languages: [regex]
    severity: ERROR
    message: >-
      `$LITERAL` is one user's name; in a template, write `{{ agent.user }}` or a variable from the inventory
    metadata:
      kind: user
      precedence: 5
    patterns:
      - pattern-regex: |
          (?x)
          # A Dockerfile's users are the image's.
          \A (?:[ \t]*+(?:(?:\#|ARG\ |\{[\#%])[^\n]*+)?\n)*+ FROM\  (*COMMIT)(*FAIL)
          | (?=[\w@*<-]) (?<![\w%]) (?:

            # Passed over: URLs, mail, packages, a container's users, and logins to a database or a web service.
            (?: https?://[^\s"'<>]++ | (?<=://) [\w.-]*+ : [^\s/@]{1,200}+ @
              | \w{0,30}? (?i:mail(?:to|_to|_from)?|sender|contact|author) \b [^\n@]{0,40}+ @ [a-z][\w.-]*+ (?!:)
              | (?:npm|npx|pnpm|yarn|brew) \ [^\n;&|]*+
              | (?:docker|podman|kubectl) \ (?:compose\ )?(?:run|exec) \b [^\n;&|]*+
              | (?i:database|db|postgres(?:ql)?|psycopg2?|(?:py)?mysql|redis|smtp|imap|mqtt|github|registry|(?:basic_)?auth)
                (?:["']?:\ *+\{?\n|\]\n|\.connect\() (?s:.{0,160}?) \buser(?:name)?\b
            ) (*SKIP)(*FAIL)

            # Settings whose value is bare: units, ssh_config, supervisord, YAML, env files.
          | (?: (?<![^\s]) (?:(?<!type\ )(?:Socket)?User\ ?=\ ?|(?<![\w\#:-]\ )(?:User|AllowUsers)[ \t]++(?=[a-z][\w.-]*+[ \t]*+$))
              | ^(?:Group|MAILTO|OWNER)=["']?+(?=[a-z][\w-]*+["']?$)
              | ^(?=[\w.-]++[ \t]++ALL\ ?=\ ?(?:\(|NOPASSWD))
              | (?:create|d\ /\S++)\ 0?[0-7]{3}\ (?=[a-z])
              | (?:^user\ ?=\ ?|(?:local|readonly|export)\ user=|^user\ (?=\w++;))(?=[\w-]++;?[ \t]*+$)
              | (?<![^\s]) (?&key) :\ ++ (?=[a-z][a-z\d.-]*+(?::[\w-]++)?[ \t]*+(?:\ \#|$(?!\s*+[})]))) (?![\w-]++\.\w++\.)
              | owner:\ ++["']?+ (?=[\w.-]++["']?\s++(?:group|mode):)
              | (?<![\w$-]) (?=[A-Z_]++\b|[a-z]++_user=[\w.-]++(?:$|\ )) (?&key) (?:=|(?<=\{USER):-) (?![A-Z_]++\b)
              | (?<=\{) (?&key) :?[-=]
              | -o\ ?["']?User=

              # Settings whose value is quoted, and defaults for them.
              | (?<!\w-) (?&key) (?: ["']?\]?(?:(?::\ str)?\ *+=|:)\ *+ | (?<=[A-Z])["'],\ *+ | \ *+\|\ *+(?:default|d)\( | \ (?:\|\||\?\?)\ )
                [rf]?["'] (?=[\w.-]++["'])
              | (?:User=|(?:user|login):\ ["']?)\{\{[\w. ]++\|\ *+default\(["']
              | --(?:ssh-)?user["'],\ *+default=["']

              # launchd and Windows.
              | <key>(?:UserName|(?:SSH_|REMOTE_)?USER|LOGNAME)</key>\s*+<string>
              | (?: <UserId> | (?<=\s/)(?i:ru\ ++|user:) | (?<=\s)-(?i:UserId|User|UserName)\ ++(?<![a-z]-user\ )(?<!\ -user\ ) )
                ["']?+ (?!NT\ |BUILTIN) (?:[\w.$:%-]++\\{1,2})?+

              # Commands.
              | (?: sudo (?:\ ++-[A-Za-z]++)*? \ ++(?:-[A-Za-z]*u|--user=?)\ *+
                  | (?:doas|runuser|id|crontab|pkill|pgrep|chpst|wsl(?:\.exe)?) (?:\ ++-[dl](?:\ [A-Z]\S++)?)? \ ++(?:-u|--user)\ ++
                  | (?: (?<!\w\ ) | (?<=do\ |exec\ |then\ |else\ |oot\ ) | (?=\w++\ -) ) (?:su|runuser)
                    (?:\ ++(?:-s\ \S++|-c\ (?:"[^"\n]*+"|'[^'\n]*+')|-[lmp]?(?=\ )|--login)){0,5}+ \ ++
                    (?=[\w.-]++["']?(?:\ ++(?:-|<<)|[ \t]*+(?:$|;)))
                  | (?<!\w:) chown (?:\ ++-[\w-]++)*+ \ ++ (?=["']?[\w.-]++(?::|["']?\ ++(?:["'/$~.{%*]|[\w.-]*+[/.]\w|\S++$)))
                  | install (?:\ ++-[a-zA-Z]\w*+(?:\ \d++)?)*? \ -o\ ++ (?!\w+::)
                  | (?:loginctl\ (?:enable|disable)-linger|setuidgid|gosu) \ ++
                  | usermod (?:\ ++-a)? \ ++-a?G\ ++\S++\ ++
                  | (?<=\s)--(?:chown|chuid|uid|ssh-user|run-as)[=\ ]
                  | getpwnam\((?=["']) | sudo["'],\ *+["']-u["'],\ *+
                ) ["']?+

              # A system crontab: a word that is no command, then a command.
              | (?<![^\n\t "']) (?: [\d*][\d*/,-]*+ (?:[ \t]++[\d*][\d*/,-]*+){2} (?:[ \t]++(?&field)){2}
                                 | @(?:reboot|hourly|daily|midnight|weekly|monthly|yearly|annually) ) [ \t]++
                (?!(?&command)[ \t]|(?:exec|export|source|time|chronic|cronic|run-one|cat|cp|mv|rm|ls|ln|touch|chmod|uvx?|npx|bun|deno
                                      |tsx|pwsh|watch|setsid|which|pgrep|pkill|pidof|pm2|forever|logrotate|caffeinate|nohup
                                      |d[uf]|mkdir|rmdir|gzip|xz|zip|fstrim|u?mount|mountpoint|stat|sync|tmpreaper|tmpwatch
                                      |java|make|open|osascript|fish|ksh|lua|expect|sqlite3|truncate|tail|clamscan|pipx)[ \t])
                (?= [a-z][\w.-]*+ [ \t]++
                    (?: (?&command)\s | [\[(]\ ?[-c] | [A-Z_]++=
                      | (?:\{\{[^}\n]{1,60}+\}\}|[^\s-])\S{0,200}? (?:bin/|libexec/|\.(?:sh|py)\b) )
                  | [a-z]++ [ \t]++ (?:/(?:opt|usr|srv|home|Users)|~|\$\{?\w++\}?|\{\{[^}\n]{1,60}+\}\})
                    (?:/\.?[\w-]++)++ (?!\S) )

              # user@host, where it can't be an e-mail address, a package's version or a unit's instance.
              | (?:ssh|autossh|mosh|(?<!internal-)sftp|ssh-copy-id|plink)(?:\.exe)?
                (?: (?&gap) (?: -[bcDEeFIiLmMOoPpRSWw] (?&gap) (?:\w++=[^"'\n@]{1,200}+(?=["']\ )(?<!\ )|\{\{[^}\n]*+\}\}|[^\s"',<])++
                              | -(?![lJ]\b)[^\s"',<]++ | \$[^\s"',<]++ | \{\{[^}\n]*+\}\}(?!@) ) ){0,20}+
                (?&gap) (?: -l (?&gap) | (?:-J(?&gap))? (?=[\w.-]++@) )
              | (?:ssh|sftp|scp|rsync|smb):// (?=[\w.-]++@)
              | \w{0,30}? (?i:remote|peer|target|host|hub|dest(?:ination)?|jump|server|bastion|ssh|login|nas|connection)s?
                ["']?(?::-|:\n\ *+-|\ *+[:=(]|(?<=Jump))[\ \[(]*+["']?+
                (?=[\w.-]++@(?!sha\d++:)(?:[a-z][\w-]*+(?![.\w])|[${]|[a-z][\w-]*+\.[\w-]++\.[a-z]{3}))
              | (?<![.$/@}\\]|\w[:-]) (?=[\w.-]{1,32}+@
                  (?: \d++(?:\.\d++){3}\b | (?!sha\d|\d++\.\d|npm:|workspace:|(?:file|link|github):)[\w.-]++:(?![\ :]|\d++\.)
                    | [\w.-]+?\.(?:local|lan|home|internal|ts\.net|home\.arpa)(?![\w.-])
                    | (?:\$\{?|\{\{?\ *+)[\w.]{0,30}?(?i:host|hub|server|peer|addr|ip\b) ))
            )
            (?!(?&shared))
            \K (?<LITERAL> [A-Za-z][\w-]{0,31}+(?:\.[A-Za-z][\w-]{0,31}+)?+ ) (?![\w$({\[/\\%=]|\.\w)
            # A service's own account shares its name with the service's files.
            (?! (?s:.{0,600}?) (?:/(?:etc|opt|srv|run|lib|log|s?bin)/|(?:State|Runtime|Logs)Directory=) \k<LITERAL> d?\b )
          )

          (?(DEFINE)
            (?<key> (?i: (?:(?:ssh|sftp|scp|rsync|remote|hub|peer|login|run|run_?as|deploy|target|ansible|ansible_ssh|become
                              |service|agent|win|windows|wsl|nas|backup|sync|host|local|jump|bastion|task)_?)?
                         user(?:_?name)? | run_?as | logname ) \b )
            (?<field> (?:[\d*/,-]|(?i:mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))++ )
            (?<gap> (?:</string>\s*+<string>|\s-\ |[\s"',\\\[])++ )
            (?<command> (?:(?:ba|da|z)?sh|python[\d.]*+|node|perl|ruby|php|cd|test|command|env|nice|ionice|flock|timeout|sudo
                          |find|curl|wget|rsync|git|docker|systemctl|systemd-cat|run-parts|sleep|echo|tar|restic|rclone|\.) )
            # Accounts that are nobody's in particular, placeholders, and words that are no names.
            (?<shared> (?i:
              (?: root|nobody|nogroup|git|daemon|bin|sys|adm|admin|administrators?|operator|system|localsystem|localservice
                | networkservice|local|network|users|guest|anonymous|default|www|web|http|httpd|apache2?|nginx|caddy|traefik
                | haproxy|tomcat\d*|postgres|postgresql|pgbouncer|mysql|mariadb|redis|valkey|mongo(?:db?)?|memcached?|rabbitmq
                | elastic(?:search)?|kibana|logstash|influxdb|clickhouse|kafka|zookeeper|etcd|consul|nomad|vault|minio|nats
                | prometheus|alertmanager|grafana|loki|promtail|telegraf|netdata|nagios|zabbix|munin|monitor(?:ing)?|metrics
                | syslog|mail|postfix|dovecot|vmail|news|uucp|man|lp|list|games|proxy|squid|sshd|ftp|ntp|chrony|bind|named
                | unbound|dnsmasq|avahi|dbus|messagebus|polkitd|uuidd|tss|colord|pulse|gdm|sddm|lightdm|greeter|clamav|tor|mosquitto|libvirt[\w-]*|qemu|hdfs|hadoop|mapred|oracle|rstudio|solr|splunk|sonar
                |docker|podman
                | jenkins|gitea|forgejo|gitlab|runner|ci|build|builder|ansible[\w-]*|all|vagrant|puppet|deploy|deployer|backups?|restic|borg
                | rsync|syncthing|plex|jellyfin|homeassistant|hass|pihole|nextcloud|ollama|cloudflared|node|nodejs|python|jovyan
                | nonroot|vscode|app|api|agent|worker|service|server|bot|relay|test|demo|example|someone|you|me|name|username
                | on|for|to|of|the|and|is|in|it|as|with|failed|dict|float|bytes|account|assistant|human|\w+_id|getty
                | owner|staff|wheel|sudo|dialout|video|audio|render|plugdev|input|gpio|kvm|ssl-cert|utmp|tty|disk|shadow
                | changeme|unknown|none|null|nil|undefined|true|false|yes|no|str|string|int|bool|any|object|optional|required
                | oauth2?|token|x-access-token|self\.\w+|args\.\w+|\w*user|\w+_username|(?:systemd|svc|debian|your|www|gitlab|github)[\w-]*
                | [\w-]+[_-](?:svc|service|bot|daemon|exporter|agent|runner|worker|server|app|data|admin|ro|rw|name) )
              (?![\w-]|\.\w) ) (?<!ec2-user) )
          )

      # A unit that has already named its service runs it under that name.
      - pattern-not-regex: |
          (?x) (?:^Description=|/(?:etc|opt|lib|s?bin)/) ([\w-]{3,32}+) (?!') (?s:.{0,600}?) ^User= \K
          (?i:\1) $ (?:\nGroup=.*+)?
