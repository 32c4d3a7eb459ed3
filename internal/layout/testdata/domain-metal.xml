<domain type="kvm">
  <name>lab.a</name>
  <uuid>feb5f790-d4ee-5bb1-bbbc-1868d8b0f1e4</uuid>
  <metadata><workspace xmlns="https://virtspace.dev/xmlns/workspace" version="2" project="lab" name="a" group="node" id="3b196fd4907b"><origin folder="/home/user/lab" client="0123456789ab"></origin><build kind="blank" agent="false" arch="amd64" firmware="bios"><pool name="virtspace" path="/pool"></pool><image source="" source-key="" path="" format="" size="0"></image><base></base><first-boot field="user_data" hash="2c3767:6a8ce8d81a70d9ce6c25f589910de070"></first-boot><first-boot field="ignition" hash="2c3767:492c8ebadc4d6fc2981009ae42017d1c"></first-boot><first-boot field="nics" hash="0b59773202b77c3bb382871b417aa04f"></first-boot></build><nic mac="52:4b:3f:2f:d3:8c" network="virtspace-lab" ip="10.78.0.204" subnet="10.78.0.0/24" ip6="fd00:78::11/64"></nic><nic mac="52:7e:9d:75:c4:71" network="virtspace-lab.provisioning" ip="172.22.0.190" subnet="172.22.0.0/24" link-mtu="9000"></nic><nic mac="52:44:55:ca:eb:c3" network="virtspace-lab.quiet" ip="" subnet=""></nic><user>core</user><timeout-seconds>600</timeout-seconds><installed-tcp>:10250</installed-tcp><role>master</role><boot>disk</boot><boot>cdrom</boot><boot>network</boot><boot-mac>52:7e:9d:75:c4:71</boot-mac><bmc listen="10.78.0.1:7718"></bmc></workspace></metadata>
  <memory unit="KiB">2097152</memory>
  <vcpu>2</vcpu>
  <os>
    <type arch="x86_64" machine="q35">hvm</type>
    <bios useserial="yes"></bios>
  </os>
  <features>
    <acpi></acpi>
    <apic></apic>
  </features>
  <cpu mode="host-passthrough"></cpu>
  <clock offset="utc"></clock>
  <on_reboot>restart</on_reboot>
  <devices>
    <disk type="file" device="disk">
      <driver name="qemu" type="qcow2" error_policy="enospace" discard="unmap"></driver>
      <source file="/pool/vs1.lab.a.3b196fd4907b.root.qcow2"></source>
      <target dev="sda" bus="scsi"></target>
      <serial>system</serial>
      <wwn>5000c50015ea71ad</wwn>
      <boot order="1"></boot>
      <alias name="ua-virtspace-root"></alias>
    </disk>
    <disk type="file" device="disk">
      <driver name="qemu" type="qcow2" error_policy="enospace" discard="unmap"></driver>
      <source file="/pool/vs1.lab.a.3b196fd4907b.data-fast.qcow2"></source>
      <target dev="nvme0n1" bus="nvme"></target>
      <serial>fast</serial>
      <alias name="ua-virtspace-disk-fast"></alias>
    </disk>
    <disk type="file" device="disk">
      <driver name="qemu" type="qcow2" error_policy="enospace" discard="unmap"></driver>
      <source file="/pool/vs1.lab.a.3b196fd4907b.data-slow.qcow2"></source>
      <target dev="sdb" bus="sata"></target>
      <serial>slow</serial>
      <alias name="ua-virtspace-disk-slow"></alias>
    </disk>
    <disk device="cdrom">
      <driver name="qemu" type="raw"></driver>
      <target dev="sdc" bus="sata"></target>
      <readonly></readonly>
      <boot order="2"></boot>
      <alias name="ua-virtspace-media"></alias>
    </disk>
    <controller type="scsi" model="virtio-scsi"></controller>
    <controller type="usb" model="qemu-xhci"></controller>
    <controller type="pci" index="0" model="pcie-root"></controller>
    <controller type="pci" index="1" model="pcie-root-port"></controller>
    <controller type="pci" index="2" model="pcie-root-port"></controller>
    <controller type="pci" index="3" model="pcie-root-port"></controller>
    <controller type="pci" index="4" model="pcie-root-port"></controller>
    <controller type="pci" index="5" model="pcie-root-port"></controller>
    <controller type="pci" index="6" model="pcie-root-port"></controller>
    <controller type="pci" index="7" model="pcie-root-port"></controller>
    <controller type="pci" index="8" model="pcie-to-pci-bridge">
      <address type="pci" domain="0x0000" bus="0x07" slot="0x00" function="0x0"></address>
    </controller>
    <interface type="network">
      <mac address="52:4b:3f:2f:d3:8c"></mac>
      <source network="virtspace-lab"></source>
      <model type="virtio"></model>
      <rom enabled="no"></rom>
      <alias name="ua-virtspace-nic-0"></alias>
    </interface>
    <interface type="network">
      <mac address="52:7e:9d:75:c4:71"></mac>
      <source network="virtspace-lab.provisioning"></source>
      <boot order="3"></boot>
      <model type="virtio"></model>
      <mtu size="9000"></mtu>
      <alias name="ua-virtspace-nic-1"></alias>
    </interface>
    <interface type="network">
      <mac address="52:44:55:ca:eb:c3"></mac>
      <source network="virtspace-lab.quiet"></source>
      <model type="virtio"></model>
      <rom enabled="no"></rom>
      <alias name="ua-virtspace-nic-2"></alias>
    </interface>
    <serial type="pty">
      <log file="/var/log/libvirt/vs1.lab.a.3b196fd4907b.console.log" append="off"></log>
    </serial>
    <console type="pty">
      <target type="serial"></target>
      <log file="/var/log/libvirt/vs1.lab.a.3b196fd4907b.console.log" append="off"></log>
    </console>
    <input type="tablet" bus="usb"></input>
    <graphics type="vnc" autoport="yes" listen="127.0.0.1"></graphics>
    <video>
      <model type="vga"></model>
      <address type="pci" domain="0x0000" bus="0x00" slot="0x0f" function="0x0"></address>
    </video>
    <memballoon model="virtio">
      <address type="pci" domain="0x0000" bus="0x00" slot="0x10" function="0x0"></address>
    </memballoon>
    <rng model="virtio">
      <backend model="random">/dev/urandom</backend>
      <address type="pci" domain="0x0000" bus="0x00" slot="0x11" function="0x0"></address>
    </rng>
  </devices>
</domain>
