#!/bin/bash
# Starts a Docker engine as root, then runs ~/script as the plain user. It must be given a network,
# mounts and processes of its own.
# usage: engine.sh USER-ID
set -e
user=$1
as_user() { setpriv --reuid "$user" --regid "$user" --clear-groups "$@"; }

ip link set lo up
ip address add 198.51.100.10/32 dev lo
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/engine /run/www /run/tiny /run/tiny/bin
echo nameserver 127.0.0.1 >/run/resolv.conf
mount --bind /run/resolv.conf /etc/resolv.conf
echo '{"deprecated-key-path": "/run/engine/key.json"}' >/run/engine/daemon.json
dockerd --config-file /run/engine/daemon.json --data-root /run/engine/data --exec-root /run/engine \
    --pidfile /run/engine/pid --group "$user" --tls=false \
    -H unix:///run/docker.sock -H unix:///run/other.sock -H tcp://127.0.0.1:2399 2>/run/engine/log &

# A service of the user's, on every address.
echo outside >/run/www/index.html
busybox httpd -p 80 -h /run/www

cp /bin/busybox /run/tiny/bin
for name in $(busybox --list | grep -vx busybox); do ln -s busybox "/run/tiny/bin/$name"; done
until docker version >/dev/null 2>&1; do
    kill -0 $! || { cat /run/engine/log >&2; exit 1; }
    sleep 0.05
done
tar -C /run/tiny -c . | docker import - tiny >/dev/null

as_user bash ~/script
# Only the engine can remove its containers' cgroups.
docker ps -aq | xargs -r docker rm -f >/dev/null
