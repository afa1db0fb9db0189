# Sourced in a new mount namespace. Makes the machine's root read-only, and covers every folder
# that a test may write to with an empty one in memory.
. "$(dirname "$0")/first-process.sh"
mount -t proc proc /proc

# The host's folder may lie under one that is about to be covered; a working folder stays reachable.
cd "$1"
in_memory() { mount -n -t tmpfs -o "mode=${2:-755}" tmpfs "$1"; }
in_memory /mnt
mkdir /mnt/etc /mnt/etc/alternatives /mnt/dev /mnt/dev/shm /mnt/dev/pts
mount -n --bind /mnt/etc /mnt/etc
mount -n --bind /mnt/dev /mnt/dev

for name in ld.so.cache os-release localtime login.defs pam.d security shells; do
    if [ -e /etc/$name ]; then echo /etc/$name; fi
done | xargs cp -RL -t /mnt/etc
cp -R etc/. /mnt/etc
mkdir /mnt/etc/cron.d
if [ -d /etc/alternatives ]; then mount -n --bind -o ro /etc/alternatives /mnt/etc/alternatives; fi

cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/fd /dev/std* /mnt/dev
for name in etc dev; do mount -n --rbind /mnt/$name /$name; done
umount -n -l /mnt

for folder in /run /var /home /opt /srv /usr/local; do
    if [ -d $folder ]; then in_memory $folder; fi
done
in_memory /root 700
in_memory /tmp 1777
mount -n -o remount,bind,ro /
cd /

mkdir -p /run/sshd /run/lock /var/log /var/lib /var/tmp /var/spool/cron/crontabs /usr/local/bin /home/deploy
ln -s /run /var/run
chmod 1777 /var/tmp /dev/shm
chown deploy:deploy /home/deploy
chgrp crontab /var/spool/cron/crontabs
chmod 1730 /var/spool/cron/crontabs
