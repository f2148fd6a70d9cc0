from stoke_loader.lifecycle import run

run()
