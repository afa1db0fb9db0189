from pyinfra import host
from pyinfra.operations import files

for name in host.data.files:
    files.template(
        src=f"templates/{name}.j2",
        dest=f"{host.data.destination}/{name}",
        mode="755",
        create_remote_dir=False,
    )
