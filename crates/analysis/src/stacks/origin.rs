//! Whose code a runtime's function is: the user's, a package's, or the language's.

use dawdle_profile::Language;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Native,
    /// The runtime's way of calling things.
    Glue,
    /// It says what the runtime was doing.
    Marker,
    Standard,
    Package,
    /// The user's own, outside any function.
    TopLevel,
    Own,
}

/// Of the native functions in a runtime's own files.
const GLUE_PREFIXES: &str = "Py _Py _TAIL_CALL cfunction_ method_ slot_ wrap call_ do_call function_code vectorcall type_call gen_ \
    object_ Builtins_ v8::internal::Builtin v8::internal::Runtime v8::internal::Function v8::internal::(anon";
const JAVA_GLUE: &str = "[stub java.lang.invoke. jdk.internal.reflect. jdk.internal.misc.Unsafe. java.util.concurrent.locks.LockSupport. \
    java.util.concurrent.locks.AbstractQueued java.util.concurrent.ForkJoinPool.managed java.util.concurrent.ForkJoinPool.unmanaged";
const JAVA_STANDARD: &str = "java. javax. jdk. sun. com.sun. kotlin. scala. clojure. groovy.";
/// A class does not say which archive it came from, so the common libraries are known by name.
const JAVA_PACKAGES: &str = "akka. ch.qos. com.amazonaws. com.fasterxml. com.github.benmanes. com.google. com.microsoft. com.mongodb. \
    com.mysql. com.netflix. com.squareup. com.zaxxer. feign. io.dropwizard. io.grpc. io.ktor. io.lettuce. io.micrometer. \
    io.micronaut. io.netty. io.opentelemetry. io.quarkus. io.reactivex. io.undertow. io.vertx. jakarta. kotlinx. net.bytebuddy. \
    okhttp3. okio. oracle. org.apache. org.aspectj. org.eclipse. org.glassfish. org.h2. org.hibernate. org.jboss. org.jooq. \
    org.mariadb. org.mybatis. org.postgresql. org.slf4j. org.springframework. org.xnio. reactor. redis.clients. software.amazon.";
const GO_STANDARD: &str = "bufio bytes compress container context crypto database encoding errors fmt hash html io log maps math mime net \
    os path reflect regexp slices sort strconv strings sync text time unicode vendor";

fn has_prefix(name: &str, prefixes: &str) -> bool {
    prefixes.split_ascii_whitespace().any(|prefix| name.starts_with(prefix))
}

/// `in_runtime` is for a native function in a runtime's own file.
pub(super) fn origin(language: Language, function: &str, file: &str, in_runtime: bool) -> Origin {
    match language {
        Language::Native if in_runtime && has_prefix(function, GLUE_PREFIXES) => Origin::Glue,
        Language::Native => Origin::Native,
        Language::Java if has_prefix(function, JAVA_GLUE) || function.contains("$$Lambda") => Origin::Glue,
        _ if file.is_empty() && function.starts_with('[') => Origin::Marker,
        Language::Java if has_prefix(function, JAVA_STANDARD) => Origin::Standard,
        Language::Java if has_prefix(function, JAVA_PACKAGES) || function.contains("CGLIB$$") => Origin::Package,
        Language::Java => Origin::Own,
        Language::JavaScript if file.starts_with("node:") => Origin::Standard,
        Language::JavaScript if file.contains("/node_modules/") => Origin::Package,
        Language::JavaScript => Origin::Own,
        _ if file.contains("/site-packages/") || file.contains("/dist-packages/") => Origin::Package,
        _ if file.contains("/lib/python3") || file.contains("/lib64/python3") || file.starts_with("<frozen ") => {
            Origin::Standard
        }
        // The script that starts an installed program.
        _ if file.contains("/bin/") && !file.ends_with(".py") => Origin::Package,
        _ if function == "<module>" => Origin::TopLevel,
        _ => Origin::Own,
    }
}

/// Of Go's standard library, or of a module that was downloaded.
pub(super) fn is_go_library(function: &str, file: &str) -> bool {
    let root = function.split(['.', '/']).next().unwrap_or_default();
    file.ends_with(".go")
        && (file.contains("@v")
            || function.starts_with("golang.org/")
            || GO_STANDARD.split_ascii_whitespace().any(|known| known == root))
}

/// For the function in which HotSpot's own thread does something while the others are stopped: its name for that.
pub(crate) fn vm_operation(function: &str) -> Option<&str> {
    function.strip_suffix("::doit").filter(|class| class.starts_with("VM_"))
}

/// The same, if that is a pause. A handshake stops one thread at a time.
pub(crate) fn pause_of(function: &str) -> Option<&str> {
    vm_operation(function).filter(|operation| !operation.contains("Handshake"))
}

/// Under it, a thread of the program collects garbage.
pub(crate) fn is_collector(function: &str) -> bool {
    let known = ["v8::internal::Heap::CollectGarbage", "runtime.gcAssistAlloc", "runtime.gcBgMarkWorker"];
    function == dawdle_profile::marker::GARBAGE_COLLECTION || known.contains(&function)
}
