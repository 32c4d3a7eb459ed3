<network>
  <name>virtspace-lab</name>
  <uuid>b4596e1a-283e-52bc-842f-518361568244</uuid>
  <metadata><network xmlns="https://virtspace.dev/xmlns/network" version="1" project="lab"></network></metadata>
  <forward mode="nat"></forward>
  <bridge name="virbr-dfb28bc0" stp="off"></bridge>
  <mac address="52:5f:b2:8b:c0:68"></mac>
  <domain name="lab.internal" localOnly="yes"></domain>
  <dns>
    <host ip="10.210.234.154">
      <hostname>dev.lab.internal</hostname>
      <hostname>dev</hostname>
    </host>
  </dns>
  <ip address="10.210.234.1" prefix="24" localPtr="yes">
    <dhcp>
      <host mac="52:74:32:65:50:e6" name="dev" ip="10.210.234.154"></host>
    </dhcp>
  </ip>
</network>
