def looks(lines):
    return [[(character, each.style) for each in line for character in each.text] for line in lines]


def is_safe(text):
    return not [each for each in text if each < " " or "\x7f" <= each <= "\x9f" or each in "\u202e\ud83d"]
