"""The variables that lead each vendor's SDK to the proxy."""

from collections.abc import Mapping

from goldgate.records.tools import PROXIED_VENDORS

# The vendors that the proxy cannot read. Their calls are led to it too, and refused there.
UNREAD_VENDORS = {
    "bedrock": (
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        "AWS_BEDROCK_BASE_URL",
        "ANTHROPIC_BEDROCK_BASE_URL",
        "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
        "ANTHROPIC_AWS_BASE_URL",
    ),
    "vertex": (
        "GOOGLE_VERTEX_BASE_URL",
        "ANTHROPIC_VERTEX_BASE_URL",
        "ANTHROPIC_GOOGLE_CLOUD_BASE_URL",
    ),
    "foundry": ("ANTHROPIC_FOUNDRY_BASE_URL",),
    "cerebras": ("CEREBRAS_BASE_URL",),
    "cohere": ("CO_API_URL", "CO_BASE_URL"),
    "groq": ("GROQ_BASE_URL",),
    "together": ("TOGETHER_BASE_URL",),
}
ADDRESS_VARIABLES = {vendor.address_variable for vendor in PROXIED_VENDORS.values()}


def make_addresses(root: str, *, with_azure: bool) -> dict[str, str]:
    """Return the address under `root` of each vendor that the proxy reads, by its variable.

    Azure's is optional, since OpenAI's SDK takes its being set for a choice of Azure.
    """
    return {
        vendor.address_variable: f"{root}/{name}"
        for name, vendor in PROXIED_VENDORS.items()
        if with_azure or name != "azure"
    }


def redirect_sdks(environment: Mapping[str, str], addresses: Mapping[str, str]) -> dict[str, str]:
    """Return a process's variables, with every SDK led to the proxy if `addresses` has one."""
    redirected = dict(environment)
    if root := addresses.get("OPENAI_BASE_URL", "").rpartition("/")[0]:
        redirected |= {name: url for name, url in addresses.items() if name in ADDRESS_VARIABLES}
        for vendor, variables in UNREAD_VENDORS.items():
            redirected |= dict.fromkeys(variables, f"{root}/{vendor}")
        redirected.pop("ANTHROPIC_FOUNDRY_RESOURCE", None)  # its SDK takes this or an address
    return redirected
