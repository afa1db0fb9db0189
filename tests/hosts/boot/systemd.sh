# Becomes systemd, as process 1. It runs in a user namespace whose root is an ordinary user of the
# machine, and sees a mock cgroup tree, so it has no power outside. $4 is that user's id.
. "$(dirname "$0")/private-files.sh"
first_id=$4
deploy_id=$(id -u deploy)

mount -n --bind -o ro /proc/sys /proc/sys
if [ -e /proc/cgroups ]; then mount -n --bind /dev/null /proc/cgroups; fi
in_memory /sys
mkdir -p /sys/fs/cgroup
in_memory /sys/fs/cgroup
mkdir /sys/fs/cgroup/systemd
# systemd would try to mount each of these that is no mount point yet.
for folder in /sys/fs/cgroup/systemd /run/lock; do in_memory $folder; done
in_memory /dev/shm 1777
: >/dev/console

cp -R /etc/lab/cgroups/. /sys/fs/cgroup/systemd
find /sys/fs/cgroup/systemd -type d -exec chmod 777 {} +
mkdir -p /home/deploy/.config/systemd /run/user/$deploy_id /run/no-generators
mv /etc/lab/user /home/deploy/.config/systemd/user
rm -r /etc/lab
chmod 700 /run/user/$deploy_id

find /etc /run /run/lock /var /home /root /opt /srv /usr/local /tmp /sys/fs/cgroup /sys/fs/cgroup/systemd /dev \
    -xdev -path /etc/alternatives -prune -o -exec chown -h "$first_id:$first_id" {} +
chown -hR $((first_id + deploy_id)):$((first_id + deploy_id)) /home/deploy /run/user/$deploy_id
# The setgid bit of `crontab` means nothing in a user namespace that doesn't map its group.
chmod 1777 /var/spool/cron/crontabs

# The tests write the id maps once they see the new namespace.
exec unshare --user --keep-caps sh -c '
    until read -r _ </proc/self/uid_map; do sleep 0.01; done
    exec setpriv --reuid 0 --regid 0 --clear-groups --inh-caps=-all --ambient-caps=-all \
        --bounding-set=-sys_admin,-sys_boot,-sys_module,-sys_time,-net_admin \
        env -i container=lab SYSTEMD_UNIT_PATH=/etc/systemd/system SYSTEMD_GENERATOR_PATH=/run/no-generators \
        /lib/systemd/systemd --system --log-target=console --show-status=no'
