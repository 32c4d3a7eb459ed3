"""Follows every link of a Redfish service, and checks each answer against DMTF's schemas in the folder that is named."""
import functools
import json
import os
import sys

import jsonschema
import requests

address = os.environ["BMC_URL"].partition("/redfish/")[0]
client = requests.Session()
client.auth, client.verify = (os.environ["BMC_USER"], os.environ["BMC_PASSWORD"]), os.environ["BMC_CA"]


@functools.cache
def load(url):
    with open(os.path.join(sys.argv[1], url.rpartition("/")[2])) as file:
        return json.load(file)


def check(document, name):
    schema = load(name + ".json")
    jsonschema.Draft7Validator(schema, resolver=jsonschema.RefResolver.from_schema(schema, handlers={"http": load})).validate(document)


def links(value):
    if isinstance(value, dict):
        yield from [value["@odata.id"]] if "@odata.id" in value else []
        value = list(value.values())
    for item in value if isinstance(value, list) else []:
        yield from links(item)


client.post(address + "/redfish/v1/SessionService/Sessions", json=dict(zip(("UserName", "Password"), client.auth))).raise_for_status()
queue, types = ["/redfish/v1/"], set()
for path in queue:
    response = client.get(address + path)
    response.raise_for_status()
    document = response.json()
    assert document["@odata.id"] == path, path
    name, _, kind = document["@odata.type"][1:].rpartition(".")
    check(document, name)
    types.add(kind)
    queue += [link for link in dict.fromkeys(links(document)) if link not in queue]
check(client.get(address + "/redfish/v1/Nothing").json(), "redfish-error.v1_0_2")
print(*sorted(kind for kind in types if not kind.endswith("Collection")))
