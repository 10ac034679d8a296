#!/usr/bin/env bash
# Records the profiles that the manual's examples read, or those that are named. Run it as root, with dawdle on PATH.
set -euo pipefail
out=$(dirname "$(realpath "$0")")
# Namespaces keep this machine's name and paths out of the profiles.
[[ $$ == 1 ]] || exec unshare --pid --fork --kill-child --mount-proc --uts "$0" "$@"
hostname example
mount -t tmpfs none /srv
cp -r "$out"/../../examples/{tiers,shops} /srv
cd /srv/shops
port=18417

# shop NAME REQUESTS COMMAND...
shop() {
    "${@:3}" $port &
    local server=$!
    curl --silent --noproxy '*' --retry 20 --retry-connrefused --retry-delay 1 "http://127.0.0.1:$port/items/[1-300]"
    dawdle record -o "$out/$1.dawdle" -p $server -d 3.5 &
    sleep 1.5
    ./load.sh $port "$2"
    wait $!
    kill $server
    port=$((port + 1))
}

record_tiers() { /srv/tiers/run dawdle record -o "$out/tiers.dawdle"; }
record_python() { shop python recount /usr/bin/python3 shop.py; }
record_java() { javac Shop.java && shop java recount java Shop; }
record_node() { shop node search node shop.js; }
record_go() { go build shop.go && shop go recount ./shop; }

record_build() {
    mkdir /srv/build && cd /srv/build
    echo 'int main(void) { return 0; }' >main.c
    for n in $(seq 300); do echo "int rule$n(int *p) { int s = 0; for (int i = 0; i < $n; i++) s += p[i] * i; return s; }"; done >grammar
    # shellcheck disable=SC2016 # These are make's variables.
    printf 'app: main.o parser.o\n\t$(CC) -o $@ $^\nparser.c: grammar\n\tsleep 0.5; cp $< $@\n' >Makefile
    dawdle record -o "$out/build.dawdle" -- make -j2 CFLAGS=-O2
}

(($# > 0)) || set -- tiers python java node go build
for name; do "record_$name"; done
