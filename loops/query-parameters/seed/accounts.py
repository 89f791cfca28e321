def find(database, name):
    return [row[0] for row in database.execute(f"SELECT id FROM accounts WHERE name = '{name}'")]
