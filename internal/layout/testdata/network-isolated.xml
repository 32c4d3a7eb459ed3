<network>
  <name>virtspace-lab</name>
  <uuid>b4596e1a-283e-52bc-842f-518361568244</uuid>
  <metadata><network xmlns="https://virtspace.dev/xmlns/network" version="1" project="lab"></network></metadata>
  <bridge name="virbr-dfb28bc0" stp="off"></bridge>
  <mac address="52:5f:b2:8b:c0:68"></mac>
  <domain name="lab.internal" localOnly="yes"></domain>
  <dns>
    <host ip="10.1.0.10">
      <hostname>dev.lab.internal</hostname>
      <hostname>dev</hostname>
    </host>
  </dns>
  <ip address="10.1.0.1" prefix="28">
    <dhcp>
      <host mac="52:4a:df:5a:a9:e9" name="dev" ip="10.1.0.10"></host>
      <host mac="52:65:45:ca:08:84" ip="10.1.0.3"></host>
    </dhcp>
  </ip>
</network>
