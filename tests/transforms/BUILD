load("//tools:rules.bzl", "weft_test")

GPUS = {
    "check_collective_test.cc": 0,
    "complex_test.cc": 4,
    "cpu_devices_test.cc": 0,
    "custom_test.cc": 3,
    "debugging_test.cc": 4,
    "no_hangs_test.cc": 8,
    "own_collectives_test.cc": 4,
    "pmap_test.cc": 8,
    "shard_map_test.cc": 4,
    "sharding_test.cc": 4,
}

[weft_test(
    name = source.removesuffix(".cc"),
    srcs = [source],
    gpus = GPUS.get(source, 1),
) for source in glob(["*_test.cc"])]
