#!/bin/sh
# When the init script fails it sleeps, so an active unit proves nothing.
# When it succeeds it becomes `coder agent`.
pid=$(systemctl show --property MainPID --value coder-agent)
grep -qszx agent "/proc/$pid/cmdline" && exit
echo "Coder's agent does not run yet: $(journalctl --boot --unit coder-agent --lines 3 --output cat | tr '\n' ' ')"
exit 1
