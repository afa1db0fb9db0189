- hosts: all
  gather_facts: false
  tasks:
    - find: {paths: tree, recurse: true, hidden: true, get_checksum: true}
      register: tree
    - command: crontab -l
      register: jobs
    - command: ps -eo pid,args
      register: processes
    - slurp: {src: app/uv.lock}
      register: lock
    - debug:
        msg: >-
          saw {{ tree.matched }} {{ jobs.stdout_lines | length }} {{ 'sleep 86400' in processes.stdout }}
          {{ (lock.content | b64decode).count('[[package]]') }}
