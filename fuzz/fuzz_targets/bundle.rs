//! The archive inside a bundle that is one file. It is compressed here, since no mutation passes a checksum.
#![no_main]

use ferf_record::bundle;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let packed = zstd::encode_all(bytes, 1).expect("cannot compress");
    if let Ok(Some(unpacked)) = bundle::unpack(&ferf_fuzz::file("bundle", &packed)) {
        let _ = bundle::binaries_of(unpacked.path());
        let _ = ferf_data::Recording::open(unpacked.path());
    }
});
