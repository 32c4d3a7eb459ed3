<domainsnapshot>
  <name>before</name>
  <state>shutoff</state>
  <creationTime>1798192325</creationTime>
  <memory snapshot='no'/>
  <disks>
    <disk name='vda' snapshot='internal'/>
    <disk name='vdb' snapshot='internal'/>
    <disk name='vdc' snapshot='internal'/>
    <disk name='vdd' snapshot='no'/>
    <disk name='vde' snapshot='no'/>
    <disk name='vdf' snapshot='no'/>
  </disks>
  <domain type='qemu'>
    <name>stored.db</name>
    <uuid>1a47b416-7194-56c3-a237-11eae58a108f</uuid>
    <metadata>
      <workspace xmlns="https://virtspace.dev/xmlns/workspace" version="1" project="stored" name="db" group="db" id="208f09943f84">
        <origin folder="/srv/stored" client="29747483440c"/>
        <build kind="cloud-init" agent="true" arch="amd64" firmware="bios">
          <pool name="virtspace" path="/var/lib/libvirt/images/virtspace"/>
          <image source="/srv/stored/tiny.qcow2" source-key="79059e188ae14d65f4c7bf6fe057ef8c" path="/var/lib/libvirt/images/virtspace/vs1._.base.00000000000000000000000000000001.qcow2" format="qcow2" size="268435456"/>
          <base>/var/lib/libvirt/images/virtspace/vs1._.base.00000000000000000000000000000001.qcow2</base>
          <tools>/var/lib/libvirt/images/virtspace/vs1._.tools.00000000000000000000000000000002.iso</tools>
          <first-boot field="user_data" hash="35017d33b21bff35c62ee06e40e470e6"/>
          <first-boot field="ignition" hash="52434daf95c456612fe701497370f085"/>
          <first-boot field="nics" hash="2f3a3966a4885962e9a19ce1de3a0fdf"/>
        </build>
        <nic mac="52:6c:3a:bf:ff:49" network="virtspace-stored" ip="10.209.144.134" subnet="10.209.144.0/24"/>
        <user>dev</user>
        <timeout-seconds>600</timeout-seconds>
        <ttl-seconds>315360000</ttl-seconds>
        <setting field="user" hash="1f9da4aedc49c784071e77af65fec7c4"/>
        <setting field="ssh_authorized_keys" hash="1eca09d3eb27ad48db65e16e7fe7b644"/>
        <setting field="agent.env" hash="06a6fdb4ba2ab5b05917ecaa926a42b7"/>
        <setting field="agent.startup_script" hash="1c4f87feee7f9c60d7d367cfc31ac7db"/>
        <setting field="agent.ready" hash="aa1e28ee33ee9f0d3cf601bad1741c4f"/>
        <setting field="mounts" hash="6ce251c9d769113a722cfde272fb5173"/>
        <setting field="nested" hash="562512ebb5cd76f0325da0107b89b10f"/>
      </workspace>
      <host-keys xmlns="https://virtspace.dev/xmlns/host-keys" xmlns:virtspace="https://virtspace.dev/xmlns/host-keys" version="1">
        <key>ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIFSrU4WcCyfmnm2lk89Bc5XmD5P8leTRuJNkk9S/Rl6+</key>
      </host-keys>
      <lease xmlns="https://virtspace.dev/xmlns/lease" xmlns:virtspace="https://virtspace.dev/xmlns/lease" version="1" expires="2036-12-22T09:52:02Z"/>
    </metadata>
    <memory unit='KiB'>196608</memory>
    <currentMemory unit='KiB'>196608</currentMemory>
    <vcpu placement='static'>1</vcpu>
    <sysinfo type='smbios'>
      <system>
        <entry name='serial'>ds=nocloud</entry>
      </system>
    </sysinfo>
    <os>
      <type arch='x86_64' machine='pc-q35-7.2'>hvm</type>
      <bios useserial='yes'/>
      <smbios mode='sysinfo'/>
    </os>
    <features>
      <acpi/>
      <apic/>
    </features>
    <cpu mode='maximum' check='none'/>
    <clock offset='utc'/>
    <on_poweroff>destroy</on_poweroff>
    <on_reboot>restart</on_reboot>
    <on_crash>destroy</on_crash>
    <devices>
      <emulator>/usr/bin/qemu-system-x86_64</emulator>
      <disk type='file' device='disk'>
        <driver name='qemu' type='qcow2' error_policy='enospace' discard='unmap'/>
        <source file='/var/lib/libvirt/images/virtspace/vs1.stored.db.208f09943f84.root.qcow2'/>
        <target dev='vda' bus='virtio'/>
        <serial>vs-root</serial>
        <boot order='1'/>
        <alias name='ua-virtspace-root'/>
        <address type='pci' domain='0x0000' bus='0x03' slot='0x00' function='0x0'/>
      </disk>
      <disk type='file' device='disk'>
        <driver name='qemu' type='qcow2' error_policy='enospace' discard='unmap'/>
        <source file='/var/lib/libvirt/images/virtspace/vs1.stored.db.208f09943f84.kept-pg.qcow2'/>
        <target dev='vdb' bus='virtio'/>
        <serial>pg</serial>
        <alias name='ua-virtspace-disk-pg'/>
        <address type='pci' domain='0x0000' bus='0x04' slot='0x00' function='0x0'/>
      </disk>
      <disk type='file' device='disk'>
        <driver name='qemu' type='qcow2' error_policy='enospace' discard='unmap'/>
        <source file='/var/lib/libvirt/images/virtspace/vs1.stored.db.208f09943f84.data-tmp.qcow2'/>
        <target dev='vdc' bus='virtio'/>
        <serial>tmp</serial>
        <alias name='ua-virtspace-disk-tmp'/>
        <address type='pci' domain='0x0000' bus='0x05' slot='0x00' function='0x0'/>
      </disk>
      <disk type='file' device='disk'>
        <driver name='qemu' type='raw'/>
        <source file='/var/lib/libvirt/images/virtspace/vs1.stored.db.208f09943f84.seed.iso'/>
        <target dev='vdd' bus='virtio'/>
        <readonly/>
        <serial>vs-seed</serial>
        <alias name='ua-virtspace-seed'/>
        <address type='pci' domain='0x0000' bus='0x06' slot='0x00' function='0x0'/>
      </disk>
      <disk type='file' device='disk'>
        <driver name='qemu' type='raw'/>
        <source file='/var/lib/libvirt/images/virtspace/vs1._.tools.00000000000000000000000000000002.iso'/>
        <target dev='vde' bus='virtio'/>
        <readonly/>
        <serial>vs-tools</serial>
        <alias name='ua-virtspace-tools'/>
        <address type='pci' domain='0x0000' bus='0x07' slot='0x00' function='0x0'/>
      </disk>
      <disk type='file' device='disk'>
        <driver name='qemu' type='raw'/>
        <source file='/var/lib/libvirt/images/virtspace/vs1.stored.db.208f09943f84.settings.raw'/>
        <target dev='vdf' bus='virtio'/>
        <readonly/>
        <serial>vs-settings</serial>
        <alias name='ua-virtspace-settings'/>
        <address type='pci' domain='0x0000' bus='0x08' slot='0x00' function='0x0'/>
      </disk>
      <controller type='usb' index='0' model='none'/>
      <controller type='sata' index='0'>
        <address type='pci' domain='0x0000' bus='0x00' slot='0x1f' function='0x2'/>
      </controller>
      <controller type='pci' index='0' model='pcie-root'/>
      <controller type='pci' index='1' model='pcie-root-port'>
        <model name='pcie-root-port'/>
        <target chassis='1' port='0x8'/>
        <address type='pci' domain='0x0000' bus='0x00' slot='0x01' function='0x0' multifunction='on'/>
      </controller>
      <controller type='pci' index='2' model='pcie-root-port'>
        <model name='pcie-root-port'/>
        <target chassis='2' port='0x9'/>
        <address type='pci' domain='0x0000' bus='0x00' slot='0x01' function='0x1'/>
      </controller>
      <controller type='pci' index='3' model='pcie-root-port'>
        <model name='pcie-root-port'/>
        <target chassis='3' port='0xa'/>
        <address type='pci' domain='0x0000' bus='0x00' slot='0x01' function='0x2'/>
      </controller>
      <controller type='pci' index='4' model='pcie-root-port'>
        <model name='pcie-root-port'/>
        <target chassis='4' port='0xb'/>
        <address type='pci' domain='0x0000' bus='0x00' slot='0x01' function='0x3'/>
      </controller>
      <controller type='pci' index='5' model='pcie-root-port'>
        <model name='pcie-root-port'/>
        <target chassis='5' port='0xc'/>
        <address type='pci' domain='0x0000' bus='0x00' slot='0x01' function='0x4'/>
      </controller>
      <controller type='pci' index='6' model='pcie-root-port'>
        <model name='pcie-root-port'/>
        <target chassis='6' port='0xd'/>
        <address type='pci' domain='0x0000' bus='0x00' slot='0x01' function='0x5'/>
      </controller>
      <controller type='pci' index='7' model='pcie-root-port'>
        <model name='pcie-root-port'/>
        <target chassis='7' port='0xe'/>
        <address type='pci' domain='0x0000' bus='0x00' slot='0x01' function='0x6'/>
      </controller>
      <controller type='pci' index='8' model='pcie-root-port'>
        <model name='pcie-root-port'/>
        <target chassis='8' port='0xf'/>
        <address type='pci' domain='0x0000' bus='0x00' slot='0x01' function='0x7'/>
      </controller>
      <controller type='pci' index='9' model='pcie-root-port'>
        <model name='pcie-root-port'/>
        <target chassis='9' port='0x10'/>
        <address type='pci' domain='0x0000' bus='0x00' slot='0x02' function='0x0' multifunction='on'/>
      </controller>
      <controller type='pci' index='10' model='pcie-root-port'>
        <model name='pcie-root-port'/>
        <target chassis='10' port='0x11'/>
        <address type='pci' domain='0x0000' bus='0x00' slot='0x02' function='0x1'/>
      </controller>
      <controller type='pci' index='11' model='pcie-root-port'>
        <model name='pcie-root-port'/>
        <target chassis='11' port='0x12'/>
        <address type='pci' domain='0x0000' bus='0x00' slot='0x02' function='0x2'/>
      </controller>
      <controller type='virtio-serial' index='0'>
        <address type='pci' domain='0x0000' bus='0x02' slot='0x00' function='0x0'/>
      </controller>
      <interface type='network'>
        <mac address='52:6c:3a:bf:ff:49'/>
        <source network='virtspace-stored'/>
        <model type='virtio'/>
        <alias name='ua-virtspace-nic-0'/>
        <rom enabled='no'/>
        <address type='pci' domain='0x0000' bus='0x01' slot='0x00' function='0x0'/>
      </interface>
      <serial type='pty'>
        <log file='/var/lib/libvirt/images/virtspace/vs1.stored.db.208f09943f84.console.log' append='off'/>
        <target type='isa-serial' port='0'>
          <model name='isa-serial'/>
        </target>
      </serial>
      <console type='pty'>
        <log file='/var/lib/libvirt/images/virtspace/vs1.stored.db.208f09943f84.console.log' append='off'/>
        <target type='serial' port='0'/>
      </console>
      <console type='pty'>
        <target type='virtio' port='1'/>
      </console>
      <console type='pty'>
        <target type='virtio' port='2'/>
        <alias name='ua-virtspace-agent'/>
      </console>
      <input type='mouse' bus='ps2'/>
      <input type='keyboard' bus='ps2'/>
      <audio id='1' type='none'/>
      <memballoon model='virtio'>
        <address type='pci' domain='0x0000' bus='0x09' slot='0x00' function='0x0'/>
      </memballoon>
      <rng model='virtio'>
        <backend model='random'>/dev/urandom</backend>
        <address type='pci' domain='0x0000' bus='0x0a' slot='0x00' function='0x0'/>
      </rng>
    </devices>
  </domain>
</domainsnapshot>

