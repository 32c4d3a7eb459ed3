<network>
  <name>virtspace-lab</name>
  <uuid>b4596e1a-283e-52bc-842f-518361568244</uuid>
  <metadata><network xmlns="https://virtspace.dev/xmlns/network" version="1" project="lab"></network></metadata>
  <forward mode="nat">
    <nat ipv6="yes"></nat>
  </forward>
  <bridge name="virbr-dfb28bc0" stp="off"></bridge>
  <mac address="52:5f:b2:8b:c0:68"></mac>
  <domain name="lab.internal" localOnly="yes"></domain>
  <dns>
    <host ip="10.78.0.204">
      <hostname>a.lab.internal</hostname>
      <hostname>a</hostname>
    </host>
    <host ip="fd00:78::11">
      <hostname>a.lab.internal.</hostname>
      <hostname>a.</hostname>
    </host>
  </dns>
  <ip address="10.78.0.1" prefix="24" localPtr="yes">
    <dhcp>
      <host mac="52:4b:3f:2f:d3:8c" name="a" ip="10.78.0.204"></host>
    </dhcp>
  </ip>
  <ip address="fd00:78::1" family="ipv6" prefix="64" localPtr="yes">
    <dhcp>
      <range start="fd00:78::ffff:1" end="fd00:78::ffff:1000"></range>
      <host id="00:03:00:01:52:4b:3f:2f:d3:8c" name="a" ip="fd00:78::11"></host>
    </dhcp>
  </ip>
  <options xmlns="http://libvirt.org/schemas/network/dnsmasq/1.0">
    <option value="address=/apps.lab.internal/10.78.0.6"></option>
    <option value="address=/apps.lab.internal/fd00:78::6"></option>
    <option value="dhcp-duid=0,fd:00:00:78:00:00:00:00:00:00:00:00:00:00:00:01"></option>
  </options>
</network>
<network>
  <name>virtspace-lab.provisioning</name>
  <uuid>38d73b5f-cffb-5799-b03e-37b59902dbc2</uuid>
  <metadata><network xmlns="https://virtspace.dev/xmlns/network" version="1" project="lab" name="provisioning" boot-script="http://172.22.0.1/a?b=${mac}&amp;c" boot-uefi-file="ipxe.efi" tftp-root="/srv/tftp"></network></metadata>
  <bridge name="virbr-d4ae0383" stp="off"></bridge>
  <mtu size="9000"></mtu>
  <mac address="52:54:ae:03:83:9d"></mac>
  <domain name="provisioning.lab.internal" localOnly="yes"></domain>
  <dns>
    <host ip="172.22.0.190">
      <hostname>a.provisioning.lab.internal</hostname>
      <hostname>a</hostname>
    </host>
  </dns>
  <ip address="172.22.0.1" prefix="24" localPtr="yes">
    <dhcp>
      <host mac="52:7e:9d:75:c4:71" name="a" ip="172.22.0.190"></host>
    </dhcp>
    <tftp root="/srv/tftp"></tftp>
  </ip>
  <options xmlns="http://libvirt.org/schemas/network/dnsmasq/1.0">
    <option value="dhcp-userclass=set:ipxe,iPXE"></option>
    <option value="dhcp-boot=tag:ipxe,http://172.22.0.1/a?b=${mac}&amp;c"></option>
    <option value="dhcp-match=set:uefi,option:client-arch,7"></option>
    <option value="dhcp-match=set:uefi,option:client-arch,9"></option>
    <option value="dhcp-match=set:uefi,option:client-arch,11"></option>
    <option value="dhcp-boot=tag:!ipxe,tag:uefi,ipxe.efi"></option>
  </options>
</network>
<network>
  <name>virtspace-lab.quiet</name>
  <uuid>fb4b099d-4b0b-58c2-bb7a-680d8403a881</uuid>
  <metadata><network xmlns="https://virtspace.dev/xmlns/network" version="1" project="lab" name="quiet"></network></metadata>
  <forward mode="nat">
    <nat ipv6="yes"></nat>
  </forward>
  <bridge name="virbr-8f5800b1" stp="off"></bridge>
  <mac address="52:4f:58:00:b1:ff"></mac>
  <dns enable="no"></dns>
  <ip address="fd5f:8e61:1123::1" family="ipv6" prefix="64"></ip>
</network>
