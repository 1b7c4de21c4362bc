exports_files([
    "libweft.map",
    "mpirun.sh",
])
