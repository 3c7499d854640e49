import java.security.PrivilegedExceptionAction;
import java.util.*;
import java.util.concurrent.*;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.protocolrecords.*;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.event.*;
import org.apache.hadoop.yarn.server.api.protocolrecords.*;
import org.apache.hadoop.yarn.server.api.records.*;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.attempt.*;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.SchedulerEvent;
import org.apache.hadoop.yarn.util.*;

/**
 * Runs Hadoop's ResourceManager in this process, with scripted NodeManagers and one scripted
 * ApplicationMaster that follows the protocol of MapReduce's RMContainerAllocator.
 *
 * <p>Reads from stdin the containers per node, a line of NodeManagers in heartbeat order, and a line
 * of preferred nodes for each map. Prints the number of maps with a container after each heartbeat
 * round. The syntax is Java 8's, so that it also compiles against Hadoop 2.7.1.
 */
public class ResourceManagerDriver extends ResourceManager {
  static final int CONTAINER_MB = 1024, MAX_ROUNDS = 1000, TIMEOUT_MS = 120_000;
  static final Priority MAP_PRIORITY = Priority.newInstance(20);

  final Map<NodeId, Integer> responseIds = new LinkedHashMap<>();
  final List<List<String>> pendingMaps = new ArrayList<>();
  final Map<String, Integer> requestCounts = new HashMap<>();
  final Set<String> changedLocations = new HashSet<>();
  final Semaphore processedHeartbeats = new Semaphore(0);

  /** Signals each processed heartbeat, so that a round does not depend on the machine's speed. */
  @Override
  protected EventHandler<SchedulerEvent> createSchedulerEventDispatcher() {
    return event -> {
      getResourceScheduler().handle(event);
      if (event.getType().name().equals("NODE_UPDATE")) processedHeartbeats.release();
    };
  }

  static void waitUntil(Callable<Boolean> condition) throws Exception {
    long deadline = System.currentTimeMillis() + TIMEOUT_MS;
    while (!condition.call()) {
      if (System.currentTimeMillis() > deadline) throw new IllegalStateException("timeout");
      Thread.sleep(1);
    }
  }

  static String getRack(String node) {
    return RackResolver.resolve(node).getNetworkLocation();
  }

  void registerNode(String name, int containerCount) throws Exception {
    NodeId node = NodeId.newInstance(name, 1);
    RegisterNodeManagerRequest request = Records.newRecord(RegisterNodeManagerRequest.class);
    request.setNodeId(node);
    request.setResource(Resource.newInstance(containerCount * CONTAINER_MB, containerCount));
    request.setNMVersion(YarnVersionInfo.getVersion());
    getResourceTrackerService().registerNodeManager(request);
    responseIds.put(node, 0);
    waitUntil(() -> getResourceScheduler().getNumClusterNodes() == responseIds.size());
  }

  void sendNodeHeartbeat(NodeId node) throws Exception {
    NodeStatus status = Records.newRecord(NodeStatus.class);
    status.setNodeId(node);
    status.setResponseId(responseIds.get(node));
    status.setNodeHealthStatus(NodeHealthStatus.newInstance(true, "", 0));
    NodeHeartbeatRequest request = Records.newRecord(NodeHeartbeatRequest.class);
    request.setNodeStatus(status);
    request.setLastKnownContainerTokenMasterKey(
        getRMContext().getContainerTokenSecretManager().getCurrentKey());
    request.setLastKnownNMTokenMasterKey(getRMContext().getNMTokenSecretManager().getCurrentKey());
    responseIds.put(node, getResourceTrackerService().nodeHeartbeat(request).getResponseId());
    waitUntil(processedHeartbeats::tryAcquire);
  }

  /** Submits an unmanaged application, and returns the user of its ApplicationMaster. */
  UserGroupInformation submitApplication() throws Exception {
    ApplicationId id = ApplicationId.newInstance(getClusterTimeStamp(), 1);
    ApplicationSubmissionContext context = Records.newRecord(ApplicationSubmissionContext.class);
    context.setApplicationId(id);
    context.setUnmanagedAM(true);
    context.setAMContainerSpec(Records.newRecord(ContainerLaunchContext.class));
    getClientRMService().submitApplication(SubmitApplicationRequest.newInstance(context));
    Callable<RMAppAttempt> attempt = getRMContext().getRMApps().get(id)::getCurrentAppAttempt;
    waitUntil(
        () ->
            attempt.call() != null
                && attempt.call().getAppAttemptState() == RMAppAttemptState.LAUNCHED);
    UserGroupInformation user = UserGroupInformation.createRemoteUser("master");
    user.addTokenIdentifier(attempt.call().getAMRMToken().decodeIdentifier());
    return user;
  }

  void changeRequests(List<String> locations, int change) {
    locations.forEach(location -> requestCounts.merge(location, change, Integer::sum));
    changedLocations.addAll(locations);
  }

  void addMap(String[] nodes) {
    Set<String> locations = new LinkedHashSet<>(Arrays.asList(nodes));
    for (String node : nodes) locations.add(getRack(node));
    locations.add(ResourceRequest.ANY);
    pendingMaps.add(new ArrayList<>(locations));
    changeRequests(new ArrayList<>(locations), 1);
  }

  boolean assignMap(String location) {
    for (List<String> locations : pendingMaps) {
      if (locations.contains(location)) {
        changeRequests(locations, -1);
        return pendingMaps.remove(locations);
      }
    }
    return false;
  }

  void sendApplicationHeartbeat(int responseId) throws Exception {
    List<ResourceRequest> requests = new ArrayList<>();
    for (String location : changedLocations) {
      Resource size = Resource.newInstance(CONTAINER_MB, 1);
      requests.add(
          ResourceRequest.newInstance(MAP_PRIORITY, location, size, requestCounts.get(location)));
    }
    changedLocations.clear();
    AllocateRequest request = AllocateRequest.newInstance(responseId, 0, requests, null, null);
    List<String> nodes = new ArrayList<>();
    for (Container container :
        getApplicationMasterService().allocate(request).getAllocatedContainers()) {
      nodes.add(container.getNodeId().getHost());
    }
    nodes.removeIf(this::assignMap);
    nodes.removeIf(node -> assignMap(getRack(node)));
    nodes.removeIf(node -> assignMap(ResourceRequest.ANY));
  }

  Void runApplication() throws Exception {
    getApplicationMasterService()
        .registerApplicationMaster(RegisterApplicationMasterRequest.newInstance("", 0, ""));
    int mapCount = pendingMaps.size();
    sendApplicationHeartbeat(0);
    for (int round = 1; round <= MAX_ROUNDS && !pendingMaps.isEmpty(); round++) {
      for (NodeId node : responseIds.keySet()) sendNodeHeartbeat(node);
      sendApplicationHeartbeat(round);
      System.out.println(mapCount - pendingMaps.size());
    }
    return null;
  }

  public static void main(String[] arguments) {
    try (Scanner input = new Scanner(System.in)) {
      ResourceManagerDriver driver = new ResourceManagerDriver();
      driver.init(new YarnConfiguration());
      driver.start();
      int containerCount = Integer.parseInt(input.nextLine());
      for (String node : input.nextLine().split(" ")) driver.registerNode(node, containerCount);
      while (input.hasNextLine()) driver.addMap(input.nextLine().split(" "));
      driver.submitApplication().doAs((PrivilegedExceptionAction<Void>) driver::runApplication);
      Runtime.getRuntime().halt(0);
    } catch (Throwable error) {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }
}
