// Command demo sets up a hub and joins three workers to it, all in namespaces on this machine.
package main

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"text/tabwriter"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/imdsmock"
	"github.com/wgjoin/wgjoin/internal/report"
)

const (
	introduction = `The machines below are namespaces with no route out. wgjoin and the WireGuard tunnels are real.
IMDS and STS are mocks, and k3s is a stand-in that keeps its Nodes in memory. There is no systemd here,
so the demo does its part: it runs "wgjoin hub serve" and "wgjoin run", and starts k3s from the install env.`

	runCommand = "wgjoin run --start-k3s=false"
	spotID     = "i-0a1b2c3d4e5f60001"
	privateID  = "i-0a1b2c3d4e5f60002"
)

// secrets matches k3s's tokens and wgjoin's invites.
var secrets = regexp.MustCompile(`K10[^']*|wgj-\S*`)

func main() {
	lab.Main(func() int { return lab.RunScript(demo) })
}

func demo(t *lab.Script) {
	fmt.Println(introduction)
	network := lab.NewNetwork(t)
	hub := network.NewHub(t)

	heading("The VPS")
	initCommand := "wgjoin hub init --no-start --public-address " + lab.ServerAddress + " --aws-role " + lab.Role
	show(hub.Host, initCommand, hub.Init.Output())
	userData := runAndShow(hub.Host, "wgjoin", "hub", "user-data")

	heading("An EC2 spot instance with that user data")
	spot := network.NewHost(t, "ip-172-31-1-10")
	metadata := playInstance(spot, hub, spotID, userData)
	metadata.Set("public-ipv4", "198.51.100.21")
	metadata.Set("instance-life-cycle", "spot")
	join(t, spot, runCommand)

	heading("Another, with the same user data and no public IP")
	private := network.NewHost(t, "ip-172-31-2-10")
	playInstance(private, hub, privateID, userData)
	join(t, private, runCommand)

	heading("A machine outside EC2")
	upCommand := runAndShow(hub.Host, "wgjoin", "hub", "invite")
	home := network.NewHost(t, "home-server")
	join(t, home, strings.Replace(upCommand, "sudo wgjoin up", runCommand, 1))
	lab.Eventually(t, "all three are Ready", func() bool { return len(hub.Members(report.Ready)) == 3 })

	heading("The two instances talk directly")
	spot.AwaitDirect(privateID)
	runAndShow(spot, "wgjoin", "ping", privateID)

	heading("The result")
	runAndShow(spot, "wgjoin", "status")
	runAndShow(hub.Host, "wgjoin", "hub", "nodes")
	showNodes(hub)
}

// playInstance makes a host an EC2 instance with the role that the hub allows, and returns the instance's metadata.
func playInstance(host *lab.Host, hub *lab.Hub, id, userData string) *imdsmock.Mock {
	metadata := imdsmock.New(id)
	metadata.Set("user-data", userData)
	metadata.SetRole(hub.STS.Assume(lab.Role, id))
	host.PlayEC2(metadata)
	return metadata
}

// join starts wgjoin on a worker and then k3s, and waits until the Node is Ready.
func join(t lab.T, worker *lab.Host, command string) {
	run := worker.Start("sh", "-c", command)
	run.Await("ready for k3s")
	show(worker, command, run.Output())
	show(worker, "cat "+lab.InstallEnv, worker.Read(lab.InstallEnv))

	worker.StartK3s()
	lab.Eventually(t, "the Node is Ready", func() bool {
		return strings.Contains(worker.Run("wgjoin", "status").Stdout(), ", Ready")
	})
}

func heading(title string) { fmt.Println("\n== " + title) }

// runAndShow runs a command that has to succeed, and returns the output that it has shown.
func runAndShow(host *lab.Host, args ...string) string {
	output := host.Must(args...)
	show(host, strings.Join(args, " "), output)
	return output
}

func show(host *lab.Host, command, output string) {
	text := fmt.Sprintf("\n%s# %s\n%s\n", host.Name, command, strings.TrimSpace(output))
	fmt.Print(secrets.ReplaceAllString(text, "[hidden]"))
}

func showNodes(hub *lab.Hub) {
	nodes := hub.Expect(http.StatusOK, http.MethodGet, "/api/v1/nodes", nil)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nNODE\tREADY\tINTERNAL-IP\tEXTERNAL-IP\tPROVIDER-ID")
	for _, node := range nodes.Items {
		fmt.Fprintf(table, "%s\t%t\t%s\t%s\t%s\n", node.Metadata.Name, node.Ready(), node.Address("InternalIP"),
			node.Address("ExternalIP"), node.Spec.ProviderID)
	}
	_ = table.Flush()
}
