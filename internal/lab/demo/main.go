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

func main() { lab.Main(func() int { return lab.RunScript(demo) }) }

func demo(t *lab.Script) {
	fmt.Println(`The machines below are namespaces with no route out. wgjoin and the WireGuard tunnels are real.
IMDS and STS are mocks, and k3s is a stand-in that keeps its Nodes in memory. There is no systemd here,
so the demo does its part: it runs "wgjoin hub serve" and "wgjoin run", and starts k3s from the install env.`)
	network := lab.NewNetwork(t)
	hub := network.NewHub(t)
	fmt.Println("\n== The VPS")
	show(hub.Host, "wgjoin hub init --no-start --public-address "+lab.ServerAddress+" --aws-role "+lab.Role,
		hub.Init.Output())
	userData := hub.Must("wgjoin", "hub", "user-data")
	show(hub.Host, "wgjoin hub user-data", userData)

	instance := func(hostname, id string) (*lab.Host, *imdsmock.Mock) {
		host := network.NewHost(t, hostname)
		mock := imdsmock.New(id).Set("user-data", userData).SetRole(hub.STS.Assume(lab.Role, id))
		host.PlayEC2(mock)
		return host, mock
	}
	const run = "wgjoin run --start-k3s=false"
	fmt.Println("\n== An EC2 spot instance with that user data")
	spot, mock := instance("ip-172-31-1-10", "i-0a1b2c3d4e5f60001")
	mock.Set("public-ipv4", "198.51.100.21").Set("instance-life-cycle", "spot")
	join(t, spot, run)
	fmt.Println("\n== Another, with the same user data and no public IP")
	private, _ := instance("ip-172-31-2-10", "i-0a1b2c3d4e5f60002")
	join(t, private, run)

	fmt.Println("\n== A machine outside EC2")
	line := hub.Must("wgjoin", "hub", "invite")
	show(hub.Host, "wgjoin hub invite", line)
	join(t, network.NewHost(t, "home-server"), strings.Replace(line, "sudo wgjoin up", run, 1))

	lab.Eventually(t, "all three are Ready", func() bool { return len(hub.Members(report.Ready)) == 3 })
	fmt.Println("\n== The two instances talk directly")
	const ping = "wgjoin ping i-0a1b2c3d4e5f60002"
	spot.AwaitDirect(strings.Fields(ping)[2])
	show(spot, ping, spot.Must(strings.Fields(ping)...))

	fmt.Println("\n== The result")
	show(spot, "wgjoin status", spot.Must("wgjoin", "status"))
	show(hub.Host, "wgjoin hub nodes", hub.Must("wgjoin", "hub", "nodes"))
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nNODE\tREADY\tINTERNAL-IP\tEXTERNAL-IP\tPROVIDER-ID")
	for _, node := range hub.Expect(http.StatusOK, http.MethodGet, "/api/v1/nodes", nil).Items {
		fmt.Fprintf(table, "%s\t%t\t%s\t%s\t%s\n", node.Metadata.Name, node.Ready(), node.Address("InternalIP"),
			node.Address("ExternalIP"), node.Spec.ProviderID)
	}
	_ = table.Flush()
}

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

var secrets = regexp.MustCompile(`K10[^']*|wgj-\S*`)

func show(host *lab.Host, command, output string) {
	text := fmt.Sprintf("\n%s# %s\n%s\n", host.Name, command, strings.TrimSpace(output))
	fmt.Print(secrets.ReplaceAllString(text, "[hidden]"))
}
