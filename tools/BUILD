exports_files(["libweft.map"])
