#![no_main]

use dawdle_fuzz::SOCKETS as TARGET;

libfuzzer_sys::fuzz_target!(init: TARGET.sow(), |input: &[u8]| {
    (TARGET.run)(input);
});
