// A JVMTI agent that lists the JVM's generated code in ./jit-PID.dump, for the benchmark's recording of a JVM.
#define _GNU_SOURCE
#include <elf.h>
#include <jvmti.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

struct file_header {
    uint32_t magic, version, size, machine, unused, pid;
    uint64_t time, flags;
};

struct code_load {
    uint32_t kind, size;
    uint64_t time;
    uint32_t pid, tid;
    uint64_t mapped_at, address, length, index;
};

static FILE *dump;
static uint64_t loads;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void JNICALL add_code(jvmtiEnv *jvmti, const char *name, const void *code, jint length) {
    (void)jvmti;
    size_t name_size = strlen(name) + 1;
    flockfile(dump);
    struct code_load load = {
        0, sizeof load + name_size + length, now(), getpid(), gettid(), (uintptr_t)code, (uintptr_t)code, length, ++loads,
    };
    fwrite(&load, sizeof load, 1, dump);
    fwrite(name, name_size, 1, dump);
    fwrite(code, length, 1, dump);
    fflush(dump);
    funlockfile(dump);
}

static void JNICALL add_method(jvmtiEnv *jvmti, jmethodID method, jint length, const void *code, jint lines,
                               const jvmtiAddrLocationMap *map, const void *details) {
    (void)lines, (void)map, (void)details;
    jclass class;
    char *class_name = NULL, *name = NULL, *signature = NULL, whole[4096];
    if (!(*jvmti)->GetMethodDeclaringClass(jvmti, method, &class) &&
        !(*jvmti)->GetClassSignature(jvmti, class, &class_name, NULL) &&
        !(*jvmti)->GetMethodName(jvmti, method, &name, &signature, NULL)) {
        snprintf(whole, sizeof whole, "%s%s%s", class_name, name, signature);
        add_code(jvmti, whole, code, length);
    }
    (*jvmti)->Deallocate(jvmti, (unsigned char *)class_name);
    (*jvmti)->Deallocate(jvmti, (unsigned char *)name);
    (*jvmti)->Deallocate(jvmti, (unsigned char *)signature);
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved) {
    (void)options, (void)reserved;
    char path[32];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    jvmtiEnv *jvmti;
    if (!(dump = fopen(path, "w+")) || (*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_0))
        return JNI_ERR;
#ifdef __aarch64__
    uint32_t machine = EM_AARCH64;
#else
    uint32_t machine = EM_X86_64;
#endif
    struct file_header header = {0x4a695444, 1, sizeof header, machine, 0, getpid(), now(), 0};
    fwrite(&header, sizeof header, 1, dump);
    fflush(dump);
    // A recorder learns of the dump from this mapping.
    if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
        return JNI_ERR;

    jvmtiCapabilities wanted = {.can_generate_compiled_method_load_events = 1};
    jvmtiEventCallbacks callbacks = {.CompiledMethodLoad = add_method, .DynamicCodeGenerated = add_code};
    return (*jvmti)->AddCapabilities(jvmti, &wanted) || (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof callbacks) ||
           (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, JVMTI_EVENT_COMPILED_METHOD_LOAD, NULL) ||
           (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, JVMTI_EVENT_DYNAMIC_CODE_GENERATED, NULL);
}
