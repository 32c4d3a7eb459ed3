<network>
  <name>virtspace-lab</name>
  <uuid>b4596e1a-283e-52bc-842f-518361568244</uuid>
  <metadata><network xmlns="https://virtspace.dev/xmlns/network" version="1" project="lab"></network></metadata>
  <forward mode="nat"></forward>
  <bridge name="virbr-dfb28bc0" stp="off"></bridge>
  <mac address="52:5f:b2:8b:c0:68"></mac>
  <domain name="ocp.example" localOnly="yes"></domain>
  <dns>
    <forwarder addr="192.0.2.53"></forwarder>
    <host ip="10.77.0.21">
      <hostname>worker0.ocp.example</hostname>
      <hostname>worker0</hostname>
      <hostname>registry.elsewhere</hostname>
    </host>
    <host ip="10.77.0.141">
      <hostname>web-0.ocp.example</hostname>
      <hostname>web-0</hostname>
    </host>
    <host ip="10.77.0.142">
      <hostname>web-1.ocp.example</hostname>
      <hostname>web-1</hostname>
    </host>
    <host ip="10.77.0.5">
      <hostname>api.ocp.example</hostname>
      <hostname>api-int.ocp.example</hostname>
    </host>
  </dns>
  <ip address="10.77.0.1" prefix="24" localPtr="yes">
    <dhcp>
      <host mac="52:54:00:aa:00:21" name="worker0" ip="10.77.0.21"></host>
      <host mac="52:4e:1b:03:b8:39" name="web-0" ip="10.77.0.141"></host>
      <host mac="52:69:30:ff:46:e1" name="web-1" ip="10.77.0.142"></host>
    </dhcp>
  </ip>
  <options xmlns="http://libvirt.org/schemas/network/dnsmasq/1.0">
    <option value="address=/apps.ocp.example/10.77.0.6"></option>
  </options>
</network>
