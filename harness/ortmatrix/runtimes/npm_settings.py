"""The registry that a project's .npmrc names, for an install outside that project."""

import os
import re
from collections import defaultdict
from pathlib import Path

from ortmatrix.workspace.children import Children
from ortmatrix.workspace.files import read_text

_ASK_SECONDS = 60
# Where packages come from, and how to get there. The other settings would bend the environment.
_SETTING = re.compile(
    r"^[ \t]*(//\S+?|(?:@[\w.-]+:)?registry|(?:https-|no)?proxy|strict-ssl|ca|cafile|cert|key)"
    r"""(\[\])?[ \t]*=[ \t]*(?:"(.*)"|'(.*)'|([^;#\n]*))""",
    re.MULTILINE,
)


def project_variables(npm: str, children: Children) -> dict[str, str]:
    """Return the network settings of the project's .npmrc, as variables for npm.

    npm reads that file when it lists releases, but not when it installs into another folder.
    """
    root = children.run([npm, "prefix", "--loglevel=silent"], timeout=_ASK_SECONDS)
    file = Path(root.last_line, ".npmrc")
    if root.code or not file.is_file():
        return {}
    settings: defaultdict[str, list[str]] = defaultdict(list)
    for key, is_list, *spellings in _SETTING.findall(read_text(file)):
        value = "".join(spellings).strip().replace("\\n", "\n")
        if key.endswith(("cafile", "certfile", "keyfile")) and not value.startswith(("~", "$")):
            value = os.path.abspath(value)
        settings[key] = [*settings[key], value] if is_list else [value]
    # The user's own variables come before the file, as they do for npm.
    given = {name.lower().replace("_", "-") for name in os.environ}
    return {
        f"npm_config_{key}": "\n\n".join(values)
        for key, values in settings.items()
        if f"npm-config-{key}".lower().replace("_", "-") not in given
    }
