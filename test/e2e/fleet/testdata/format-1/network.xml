<network>
  <name>virtspace-stored</name>
  <uuid>e78e3ee4-0169-50e2-b1a5-c2f9103a9ff1</uuid>
  <metadata>
    <network xmlns="https://virtspace.dev/xmlns/network" version="1" project="stored"/>
    <lease xmlns="https://virtspace.dev/xmlns/lease" version="1" expires="2036-12-22T09:51:51Z"/>
  </metadata>
  <forward mode='nat'/>
  <bridge name='virbr-94315f58' stp='off' delay='0'/>
  <mac address='52:54:31:5f:58:d0'/>
  <domain name='stored.internal' localOnly='yes'/>
  <dns>
    <host ip='10.209.144.134'>
      <hostname>db.stored.internal</hostname>
      <hostname>db</hostname>
    </host>
  </dns>
  <ip address='10.209.144.1' prefix='24' localPtr='yes'>
    <dhcp>
      <host mac='52:6c:3a:bf:ff:49' name='db' ip='10.209.144.134'/>
    </dhcp>
  </ip>
</network>

