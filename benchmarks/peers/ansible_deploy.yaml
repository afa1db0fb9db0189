- hosts: all
  gather_facts: false
  tasks:
    - template: {src: "{{ item }}.j2", dest: "{{ destination }}/{{ item }}", mode: "0755"}
      loop: "{{ files }}"
