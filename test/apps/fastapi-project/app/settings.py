NAME = "fastapi-project"
