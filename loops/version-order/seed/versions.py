def sort_key(version):
    return version
