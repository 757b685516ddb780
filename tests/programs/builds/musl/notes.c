// Saves a note in the working directory from a thread, and has a child print it.
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static void* save(void* text) {
  FILE* const draft = fopen("draft", "w");
  if (draft == NULL || fputs(text, draft) < 0 || fclose(draft) != 0) return NULL;
  return rename("draft", "note") == 0 ? text : NULL;
}

int main(int count, char** arguments) {
  pthread_t thread;
  void* saved = NULL;
  if (count != 2 || pthread_create(&thread, NULL, save, arguments[1]) != 0) return 1;
  if (pthread_join(thread, &saved) != 0 || saved == NULL) return 1;
  if (fork() == 0) return execlp("cat", "cat", "note", NULL);
  int status = 1;
  return wait(&status) < 0 || status != 0 || puts("") < 0;
}
