import pytest


@pytest.fixture(autouse=True)
def configured(scratch, home, folder, server, monkeypatch):
    home.config.mkdir(exist_ok=True)
    home.settings.write_text(f'model = "compatible/scripted"\nbase_url = "{server.url}"\n')
    monkeypatch.chdir(folder)
