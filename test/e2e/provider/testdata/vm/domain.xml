<domain type='qemu'>
  <name>by-hand</name>
  <memory unit='MiB'>192</memory>
  <os><type arch='x86_64' machine='q35'>hvm</type></os>
  <features><acpi/></features>
  <devices>
    <disk type='file'><driver type='qcow2'/><source file='${dir}/root.qcow2'/><target dev='vda' bus='virtio'/></disk>
    <disk type='file'><source file='${dir}/seed.iso'/><target dev='vdb' bus='virtio'/><readonly/></disk>
    <disk type='file'>
      <driver type='${tools.driver.type}'/>
      <source file='${tools.source.file.file}'/>
      <target dev='${tools.target.dev}' bus='${tools.target.bus}'/>
      <serial>${tools.serial}</serial>
      %{ if tools.read_only }<readonly/>%{ endif }
    </disk>
    <interface type='network'><source network='hand'/><model type='virtio'/><rom enabled='no'/></interface>
    <serial type='pty'><log file='${dir}/console.log'/></serial>
    %{ for console in consoles }
    <console type='pty'>
      <target type='${console.target.type}'/>
      %{ if console.alias != null }<alias name='${console.alias.name}'/>%{ endif }
    </console>
    %{ endfor }
    <controller type='usb' model='none'/>
  </devices>
</domain>
