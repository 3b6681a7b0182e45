exports_files(["p01.json"])
