"""What infrastructure repositories pin. No snapshot looks for these: it reads only one that is named."""

from dataclasses import replace
from importlib import import_module

from fleetdeploy.errors import FormatError
from fleetdeploy.frozen import frozen
from fleetdeploy.model.package import Ecosystem, Package
from fleetdeploy.regex import regex


class UnrelatedFileError(FormatError):
    """Its name allows for dependencies, and it has none."""


@frozen
class Format:
    name: str
    ecosystem: Ecosystem
    reader: str  # MODULE.FUNCTION, imported when it is first needed
    paths: str  # how a path ends
    is_certain: bool = True  # else most files of such a name are about something else
    package: str = ""  # what the file is about, where only its name says so

    def read(self, text: str) -> list[Package]:
        module, _, function = self.reader.partition(".")
        packages: list[Package] = getattr(import_module(f"{__name__}.{module}"), function)(text)
        if not (packages or self.is_certain):
            raise UnrelatedFileError("not a supported lock file: it names no image, chart, action or module")
        return [replace(each, name=self.package) for each in packages] if self.package else packages


_YAML = r"\.ya?ml"
_ANY_YAML = rf"{_YAML}(?:\.(?:j2|jinja2?|tmpl|tpl|tftpl|gotmpl))?"
_DOCKERFILE = (
    r"(?:^|[/._-])(?:[Dd]ocker|[Cc]ontainer)file"
    r"(?:[._-][^/]*(?<!ignore)(?<!\.md)(?<!\.rst)(?<!\.txt)(?<!\.yml)(?<!\.yaml))?"
)
_TOOLS = ("node", "python", "ruby", "go", "java", "bun", "terraform", "terragrunt", "opentofu")
_VERSION_FILES = {".nvmrc": "node", ".bazelversion": "bazel"} | {f".{tool}-version": tool for tool in _TOOLS}
_FORMATS = (
    *(
        Format(name, "tool", "tools.read_version", rf"(?:^|/)\{name}", package=tool)
        for name, tool in _VERSION_FILES.items()
    ),
    Format(".tool-versions", "tool", "tools.read_versions", r"(?:^|/)\.tool-versions"),
    Format("pre-commit", "tool", "tools.read_hooks", rf"(?:^|/)\.pre-commit-config{_YAML}"),
    Format("flake.lock", "nix", "flake.read", r"flake\.lock"),
    Format(".terraform.lock.hcl", "terraform", "terraform.read_lock", r"\.terraform\.lock\.hcl"),
    Format(
        "Terraform", "terraform", "terraform.read", r"\.(?:tf|tofu|tfvars)|terragrunt\.hcl", is_certain=False
    ),
    Format("Chart.lock", "helm", "yaml_files.read_chart_lock", r"Chart\.lock"),
    Format("Chart.yaml", "helm", "yaml_files.read", r"Chart\.yaml", is_certain=False),
    Format("Dockerfile", "container", "dockerfile.read", _DOCKERFILE),
    Format(
        "GitHub Actions",
        "actions",
        "yaml_files.read_well_formed",
        rf"\.(?:github|gitea|forgejo)/workflows/[^/]+{_YAML}",
    ),
    Format("GitHub Actions", "actions", "yaml_files.read", rf"(?:^|/)action{_YAML}", is_certain=False),
    Format("Compose", "container", "yaml_files.read_well_formed", rf"(?:^|[/.-])compose(?:\.[^/]+)?{_YAML}"),
    Format(
        "Ansible Galaxy",
        "ansible",
        "yaml_files.read_well_formed",
        rf"(?:requirements[^/]*|(?:^|/)galaxy){_YAML}",
        is_certain=False,
    ),
    Format(
        "Ansible variables",
        "ansible",
        "yaml_files.read_variables",
        rf"(?:^|/)(?:defaults|vars|group_vars|host_vars)/.*{_YAML}|(?:^|/)(?:group|host)_vars/[^.]+",
        is_certain=False,
    ),
    Format("YAML", "container", "yaml_files.read", _ANY_YAML, is_certain=False),
    Format(
        "Ansible inventory",
        "ansible",
        "tools.read_inventory",
        r"(?:^|/)(?:hosts|inventory|inventor(?:y|ies)/(?:[^/]+/)?[\w-]+)(?:\.ini)?",
        is_certain=False,
    ),
)
NAMES = (
    "flake.lock",
    ".terraform.lock.hcl",
    "*.tf",
    "Chart.lock",
    "Dockerfile",
    "YAML that names images or charts",
)
_PATTERNS = [(known, regex(rf"(?:{known.paths})\Z")) for known in _FORMATS]
# It spares most paths all the patterns.
_HINT = regex(r"\.(?:ya?ml|tf|tofu|hcl|lock|nvmrc)|erfile|versions?$|hosts|inventor|_vars/")
_SOURCE_CODE = (".py", ".go", ".rs", ".js", ".ts", ".rb", ".java", ".sh", ".json", ".html", ".svg", ".png")


def format_of(path: str) -> Format | None:
    if not _HINT.search(path) or path.endswith(_SOURCE_CODE):
        return None
    return next((known for known, pattern in _PATTERNS if pattern.search(path)), None)
