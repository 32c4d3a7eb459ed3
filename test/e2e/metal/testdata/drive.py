"""Drives one machine with sushy. The login comes in the environment, and the steps as arguments."""
import os
import sys

import sushy

address, _, name = os.environ["BMC_URL"].partition("/redfish/v1/Systems/")
root = sushy.Sushy(address + "/redfish/v1", verify=os.environ["BMC_CA"],
                   auth=sushy.auth.SessionAuth(os.environ["BMC_USER"], os.environ["BMC_PASSWORD"]))
system = root.get_system()  # it takes the only one
assert system.identity == name
media = system.managers[0].virtual_media.get_members()[0]

for step in sys.argv[1:]:
    verb, _, value = step.partition("=")
    if verb == "power":
        system.reset_system(sushy.ResetType(value))
    elif verb in ("Once", "Continuous", "Disabled"):
        system.set_system_boot_options(sushy.BootSource(value or "None"), sushy.BootSourceOverrideEnabled(verb))
    elif verb == "mode":
        system.set_system_boot_options(mode=sushy.BootSourceOverrideMode(value))
    elif verb == "secure":
        system.secure_boot.set_enabled(value == "on")
    elif verb == "insert":
        media.insert_media(value)
    elif verb == "eject":
        media.eject_media()
    elif verb == "parts":
        drives = [drive for storage in system.storage.get_members() for drive in storage.drives]
        print(system.processors.summary.count, system.memory_summary.size_gib, *system.ethernet_interfaces.summary,
              *(f"{drive.serial_number}:{drive.capacity_bytes}" for drive in drives))
    else:
        sys.exit("no such step: " + step)
    system.refresh()

media.refresh()
secure = system.secure_boot
print(system.power_state.value, system.boot.enabled.value, system.boot.target.value, system.boot.mode.value,
      f"secure={secure.enabled}/{secure.current_boot.value}", f"media={media.image}")
