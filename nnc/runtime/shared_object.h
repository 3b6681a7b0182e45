// The parts of nnc that are loaded on demand, so that only those who use them need what they depend on.

#ifndef NNC_RUNTIME_SHARED_OBJECT_H_
#define NNC_RUNTIME_SHARED_OBJECT_H_

namespace nnc::runtime {

struct SharedObject {
  const char* file_name;
  // Where Bazel builds it.
  const char* package;
  // The environment variable that names another file.
  const char* variable;
  const char* entry;
  // Completes "cannot load ".
  const char* description;
};

// The address of its entry. It is looked for beside the program, in ../lib, in Bazel's runfiles and on the loader's
// path, and stays loaded. Fails with the cause.
void* LoadEntry(const SharedObject& object);

}  // namespace nnc::runtime

#endif  // NNC_RUNTIME_SHARED_OBJECT_H_
