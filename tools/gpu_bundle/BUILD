exports_files(["steps.sh"])
