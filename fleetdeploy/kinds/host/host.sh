# The time zone, the boot, lingering and the disks. It runs for every snapshot, so on Linux it starts only
# `readlink` and `df`.

# fd_last_line NAME FILE: a frame, if the file can be read.
fd_last_line() {
  [ -f "$2" ] && [ -r "$2" ] || return 0
  fd_last=
  while IFS= read -r fd_line || [ -n "$fd_line" ]; do fd_last=$fd_line; done <"$2"
  fd_tell "host $1" "$fd_last"
}

# A zone's file ends with its rule, as in CET-1CEST,M3.5.0,M10.5.0/3. OpenWrt has only that line.
fd_zone() {
  if [ -e /etc/localtime ]; then fd_last_line rule /etc/localtime
  elif [ -e /etc/TZ ]; then fd_last_line rule /etc/TZ
  else fd_tell 'host no zone'; return; fi
  if [ -L /etc/localtime ]; then fd_frame 'host zone' exec readlink /etc/localtime
  else fd_last_line zone /etc/timezone; fd_last_line zone /var/db/zoneinfo; fi
  fd_last_line tzdata /usr/share/zoneinfo/+VERSION
  if read -r fd_line </usr/share/zoneinfo/tzdata.zi; then fd_tell 'host tzdata' "$fd_line"; fi
} 2>/dev/null

# A container has its host's boot id, and a first process of its own.
fd_boot() {
  fd_last_line 'boot id' /proc/sys/kernel/random/boot_id
  fd_last_line init /proc/1/stat
  [ ! -r /proc/self/mountinfo ] || return 0
  PATH=$PATH:/usr/sbin:/sbin
  fd_frame 'host boot id' exec sysctl -n kern.bootsessionuuid
  fd_frame 'host boot time' exec sysctl -n kern.boottime
} 2>/dev/null

fd_lingering() {
  for fd_folder in /var/lib/systemd /var/lib/systemd/linger; do
    [ ! -d "$fd_folder" ] || [ -x "$fd_folder" ] || return 0
  done
  [ ! -d "$fd_folder" ] || [ -r "$fd_folder" ] || return 0
  fd_users=
  for fd_file in "$fd_folder"/*; do [ ! -e "$fd_file" ] || fd_users=$fd_users/${fd_file##*/}; done
  fd_tell 'host lingering' "$fd_users"
}

# fd_disks PATH...: GNU's and BSD's df tell space and inodes in one table.
fd_disks() {
  for fd_path do shift; [ ! -e "$fd_path" ] || set -- "$@" "$fd_path"; done
  if [ -r /proc/self/mountinfo ]; then
    fd_frame 'host space' exec df -k --output=source,size,used,avail,pcent,iused,iavail,ipcent,target "$@"
    [ "${fd_status-0}" != 0 ] || return 0
    fd_frame 'host space' exec df -Pk "$@"
    fd_frame 'host inodes' exec df -Pi "$@"
  else fd_frame 'host space' exec df -ki "$@"; fi
}
