#!/bin/sh
# Sends two seconds of ordinary requests to the shop on this port, and meanwhile one of each request that is named.
set -eu
shop=http://127.0.0.1:$1
shift
ask() { curl --silent --fail --noproxy '*' "$@" >/dev/null; }
ask --rate 100/s "$shop/items/[1-200]" &
for request; do
    sleep 0.4
    ask "$shop/$request"
done
wait
