# shellcheck shell=dash
# Runs the tests that the host has listed, each in a process of its own, and leaves what they said in the exchange.
exchange=/run/exchange
# shellcheck source=/dev/null # The host writes it: TESTS, LIMIT and PATH.
. $exchange/settings
export PATH HOME=/run/home DAWDLE_GUEST=$exchange
mkdir $HOME
# Debian's own 3 would leave nothing to test without root.
echo 2 > /proc/sys/kernel/perf_event_paranoid
# Interrupts are slow here, and the kernel would lower the limit on the sampling rate to match.
echo 0 > /proc/sys/kernel/perf_cpu_time_max_percent
cd /tmp || exit

for test in $(/run/busybox cat $exchange/tests); do
    echo "@began $test"
    timeout --kill-after 10 "$LIMIT" "$TESTS" --exact --include-ignored "$test" > /run/said 2>&1 < /dev/null
    status=$?
    cp /run/said "$exchange/$test.log"
    echo "@ended $test $status"
done
read -r taints < /proc/sys/kernel/tainted
echo "@done $taints"
/run/busybox poweroff -f
