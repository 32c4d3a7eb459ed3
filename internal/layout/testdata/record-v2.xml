<workspace xmlns="https://virtspace.dev/xmlns/workspace" version="2" project="home" name="attic" group="web" id="5b74309aae9d">
<origin folder="/home/user/lab" client="0123456789ab">
</origin>
<build kind="cloud-init" agent="true" arch="amd64" firmware="bios">
<pool name="virtspace" path="/var/lib/libvirt/images/virtspace">
</pool>
<image source="/home/user/lab/b.qcow2" source-key="003a1990afcaf4a6c258da86f332d025" path="/var/lib/libvirt/images/virtspace/vs1._.base.1b7af784841125887e688254229e2828.qcow2" format="qcow2" size="67108864">
</image>
<base>/var/lib/libvirt/images/virtspace/vs1._.base.1b7af784841125887e688254229e2828.qcow2</base>
<tools>/var/lib/libvirt/images/virtspace/vs1._.tools.6a98dff97d53f2bc0ab8ac94b0e60234.iso</tools>
<first-boot field="user_data" hash="a459422d95c098891a4269b201627fe2">
</first-boot>
<first-boot field="ignition" hash="18fbf3efb33bc75af49a9c6620d453bc">
</first-boot>
<first-boot field="nics" hash="d0ee2ac99beff17467e372c380a53962">
</first-boot>
</build>
<nic mac="52:7c:fb:57:4b:87" network="theirs" ip="10.0.0.141" subnet="10.0.0.0/24">
</nic>
<entry network="theirs" ip="10.0.0.141" names="web">
</entry>
<entry network="theirs" mac="52:7c:fb:57:4b:87" ip="10.0.0.141" names="web">
</entry>
<depends-on>db</depends-on>
<user>dev</user>
<timeout-seconds>600</timeout-seconds>
<setting field="user" hash="32c125f630356d7af8579f9a068c1c2b">
</setting>
<setting field="ssh_authorized_keys" hash="9ca5c12479100acb0f4ebd7cdb08fd44">
</setting>
<setting field="agent.env" hash="f546b0ffa2a215a68cfa60a86ec15112">
</setting>
<setting field="agent.startup_script" hash="31a7c7de69013c5ff3bb381a87cbd5f0">
</setting>
<setting field="agent.ready" hash="08e5e7dab09826a1098e91e43c08484d">
</setting>
<setting field="mounts" hash="e332ff5e7374e98c9e3c2e90d0e1b53c">
</setting>
<identity uuid="9779cd4e-3615-5cec-8ec8-db901e9f03aa">
<former>lab.web</former>
<hostname>web</hostname>
</identity>
</workspace>
