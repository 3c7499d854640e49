// Simulate flows on given paths with SimGrid. simgrid.py builds and runs this.
//
// Standard input: the link count and each link's bytes per second; the flow count and, in order of
// start, each flow's source, destination, bytes, start time, hop count and link indices.
// Standard output: the seconds that the event loop took, then each flow's end time.

#include <chrono>
#include <iostream>
#include <map>
#include <print>
#include <set>
#include <simgrid/s4u.hpp>

namespace s4u = simgrid::s4u;

struct Flow {
  s4u::Host *source, *destination;
  uint64_t bytes;
  double start_s;
};

int main(int argc, char** argv) {
  s4u::Engine engine(&argc, argv);
  auto* zone = s4u::create_full_zone("fabric");
  size_t count;

  std::cin >> count;
  std::vector<s4u::Link*> links;
  for (size_t index = 0; index < count; index++) {
    double bytes_per_s;
    std::cin >> bytes_per_s;
    links.push_back(zone->create_link(std::to_string(index), bytes_per_s)->seal());
  }

  std::map<std::string, s4u::Host*> hosts;
  auto read_host = [&] {
    std::string name;
    std::cin >> name;
    if (!hosts.contains(name)) hosts[name] = zone->create_host(name, 1e9)->seal();
    return hosts[name];
  };
  std::cin >> count;
  std::vector<Flow> flows(count);
  std::vector<std::vector<s4u::LinkInRoute>> paths(count);
  for (size_t index = 0; index < count; index++) {
    flows[index].source = read_host();
    flows[index].destination = read_host();
    size_t hop_count, link;
    std::cin >> flows[index].bytes >> flows[index].start_s >> hop_count;
    while (hop_count-- && std::cin >> link) paths[index].emplace_back(links[link]);
  }
  std::set<std::pair<s4u::Host*, s4u::Host*>> routed_pairs;
  for (size_t index = 0; index < count; index++) {
    auto& flow = flows[index];
    if (routed_pairs.emplace(flow.source, flow.destination).second)
      zone->add_route(flow.source->get_netpoint(), flow.destination->get_netpoint(), nullptr,
                      nullptr, paths[index], false);
  }
  zone->seal();

  std::vector<double> end_times_s;
  s4u::Actor::create("sender", flows[0].source, [&] {
    std::vector<s4u::CommPtr> transfers;
    for (auto& flow : flows) {
      s4u::this_actor::sleep_until(flow.start_s);
      transfers.push_back(s4u::Comm::sendto_async(flow.source, flow.destination, flow.bytes));
    }
    for (auto& transfer : transfers) end_times_s.push_back(transfer->wait()->get_finish_time());
  });
  auto start = std::chrono::steady_clock::now();
  engine.run();
  std::println("{}", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  for (double end_s : end_times_s) std::println("{}", end_s);
}
