#!/busybox sh
# shellcheck shell=dash
# The guest's first process. It makes a folder of the host's its root, read-only, and hands over to tests.sh.
set -e
/busybox mkdir /bin /host /guest
/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done
share=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o "$share,ro,cache=loose" host /host
mount --bind "/host$(cat /root-folder)" /guest
cd /guest
mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
# As systemd does. Until some controller is enabled, new cgroups lack perf_event too.
echo +pids > sys/fs/cgroup/cgroup.subtree_control
mount -t devtmpfs devtmpfs dev
mkdir dev/pts dev/shm
mount -t devpts devpts dev/pts
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr
[ ! -d usr/lib/debug ] || mount -t tmpfs tmpfs usr/lib/debug # Reading the C library's takes most of a minute here.
for folder in tmp run var/tmp dev/shm; do mount -t tmpfs -o size=100% tmpfs $folder; done
# The checkout may lie under one of those.
while read -r folder; do
    mkdir -p ".$folder"
    mount --bind "/host$folder" ".$folder"
done < /folders
mkdir run/exchange
mount -t 9p -o "$share" exchange run/exchange
cp /busybox /tests.sh run
ip link set lo up
exec switch_root /guest /bin/sh /run/tests.sh
